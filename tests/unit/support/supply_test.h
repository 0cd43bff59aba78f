// cmocka tests that take their memory from `supply`, which is emptied after each.
#pragma once

#include "shim/support/buffer.h"
#include "tests/unit/support/plain_test.h"
#include "tests/unit/support/supply.h"

#include <string.h>

static struct supply supply;
static struct buffer out;

static inline int supply_test_start(void **state) {
    (void)state;
    supply_start(&supply);
    out = (struct buffer){.allocator = &supply.allocator};
    return 0;
}

static inline int supply_test_end(void **state) {
    (void)state;
    supply_release(&supply);
    return 0;
}

#define SUPPLY_TEST(name) cmocka_unit_test_setup_teardown(name, supply_test_start, supply_test_end)
