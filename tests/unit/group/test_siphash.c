#include "shim/group/siphash.h"
#include "tests/unit/support/plain_test.h"

// From `openssl mac -macopt hexkey:000102...0f -macopt size:8 SIPHASH`, on the bytes 0, 1, 2, ...
TEST(test_it_agrees_with_openssl) {
    static const uint64_t cases[][2] = {{0, 0x726fdb47dd0e0e31},
                                        {7, 0xab0200f58b01d137},
                                        {8, 0x93f5f5799a932462},
                                        {15, 0xa129ca6149be45e5},
                                        {63, 0x958a324ceb064572}};
    const struct siphash_key key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};
    uint8_t bytes[64];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(siphash(key, bytes, cases[i][0]), cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_it_agrees_with_openssl)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
