// A client's bytes, which must mean the same whether they come at once or one by one.
#include "tests/unit/support/request_text.h"
#include "tests/unit/support/supply.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static bool are_alike(const struct request *left, const struct request *right) {
    return left->status == right->status && strcmp(left->path, right->path) == 0 &&
           left->body.size == right->body.size &&
           memcmp(buffer_text(&left->body), buffer_text(&right->body), left->body.size) == 0 &&
           request_is_cross_site(left) == request_is_cross_site(right);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct supply supply;
    supply_start(&supply);
    struct request whole = request_text_read(
        &supply.allocator, (struct request_text){(const char *)bytes, size, size});
    struct request dripped =
        request_text_read(&supply.allocator, (struct request_text){(const char *)bytes, size, 1});

    // These two go back out in a Location header.
    const char *clean = request_clean_path(&supply.allocator, whole.path);
    if (!are_alike(&whole, &dripped) || strpbrk(clean, "\r\n") || strpbrk(whole.query, "\r\n") ||
        strcmp(request_clean_path(&supply.allocator, clean), clean) != 0)
        abort();
    supply_release(&supply);
    return 0;
}
