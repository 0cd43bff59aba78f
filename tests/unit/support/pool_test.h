// cmocka tests that take their memory from `pool`, which is emptied after each.
#pragma once

#include "encoder/support/buffer.h"
#include "tests/unit/support/plain_test.h"
#include "tests/unit/support/pool.h"

#include <string.h>

static struct pool pool;
static struct buffer out;

static inline int pool_test_start(void **state) {
    (void)state;
    pool_start(&pool);
    out = (struct buffer){.allocator = &pool.allocator};
    return 0;
}

static inline int pool_test_end(void **state) {
    (void)state;
    pool_release(&pool);
    return 0;
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, pool_test_start, pool_test_end)
