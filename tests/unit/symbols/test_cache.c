#include "shim/symbols/cache.h"

#include "shim/base/memory/pages.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

// FILLING is more addresses than the cache can hold.
enum { FILLING = 20000, ADDRESSES_IN_A_FUNCTION = 4, NAME_SIZE = 200 };

static struct module module;

// The module table, in which a test loads and unloads libraries.
enum { IDS = 100 };
static struct module table[IDS + 1];

const struct module *modules_get(unsigned id) {
    return table[id].serial ? &table[id] : NULL;
}

static void name_of(uintptr_t address, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "%0*zu", NAME_SIZE - 1, (size_t)address / ADDRESSES_IN_A_FUNCTION);
}

static void tell(uintptr_t address) {
    char name[NAME_SIZE];
    name_of(address, name);
    struct profile_line line = {.name = name, .system_name = name, .file = "source.c"};
    struct symbols_query query = {
        .module = &module, .address = address, .lines = &line, .line_count = 1};
    cache_add(&query, 0);
}

// Whatever it does know must be right.
static size_t count_known(uintptr_t first, size_t count) {
    struct arena arena;
    arena_start(&arena);
    struct intern texts = text_table(&arena.allocator);
    size_t known = 0;
    for (uintptr_t address = first; address < first + count; address++) {
        struct symbols_query query = {.module = &module, .address = address};
        if (!cache_find(&query, 0, &texts))
            continue;
        char name[NAME_SIZE];
        name_of(address, name);
        assert_int_equal(query.line_count, 1);
        assert_string_equal(query.lines->name, name);
        assert_string_equal(query.lines->file, "source.c");
        known++;
    }
    arena_release(&arena);
    return known;
}

static void add_size(uintptr_t start, size_t size, void *total) {
    (void)start;
    *(size_t *)total += size;
}

static size_t mapped_now(void) {
    size_t mapped = 0;
    pages_each(add_size, &mapped);
    return mapped;
}

static void load(unsigned id) {
    module.id = id;
    module.serial++;
    table[id] = module;
}

static void test_unloaded_libraries_leave_nothing_behind(void **state) {
    (void)state;
    enum { LIBRARIES = 20000, ADDRESSES = 2, PERMANENT_ADDRESSES = 50 };
    load(IDS);
    for (uintptr_t address = 0; address < PERMANENT_ADDRESSES; address++)
        tell(address);
    size_t peak_in_first_tenth = 0;
    for (unsigned i = 0; i < LIBRARIES; i++) {
        load(1 + i % (IDS - 1));
        cache_drop_stale();
        assert_int_equal(count_known(0, ADDRESSES), 0);
        for (uintptr_t address = 0; address < ADDRESSES; address++)
            tell(address);
        size_t mapped = mapped_now();
        if (i < LIBRARIES / 10 && mapped > peak_in_first_tenth)
            peak_in_first_tenth = mapped;
        assert_in_range(mapped, 1, peak_in_first_tenth);
    }
    uint64_t last_serial = module.serial;
    module = table[IDS];
    assert_int_equal(count_known(0, PERMANENT_ADDRESSES), PERMANENT_ADDRESSES);

    memset(table, 0, sizeof table);
    cache_drop_stale();
    assert_int_equal(mapped_now(), 0);
    module = (struct module){.serial = last_serial};
}

static int fill(void **state) {
    (void)state;
    module.serial++;
    for (uintptr_t address = 0; address < FILLING; address++)
        tell(address);
    module.serial++;
    return 0;
}

static void test_a_full_cache_stays_near_its_size(void **state) {
    (void)state;
    for (uintptr_t address = 0; address < FILLING; address++) {
        tell(address);
        assert_in_range(mapped_now(), 3 * MIB, 5 * MIB);
    }
}

static void test_answers_in_use_outlast_those_asked_for_once(void **state) {
    (void)state;
    enum { IN_USE = 5000, NEW_IN_A_REPORT = 1000 };
    for (uintptr_t address = 0; address < IN_USE; address++)
        tell(address);
    uintptr_t next = IN_USE;
    while (next < 2UL * FILLING) {
        assert_int_equal(count_known(0, IN_USE), IN_USE);
        for (size_t i = 0; i < NEW_IN_A_REPORT; i++)
            tell(next++);
    }
    assert_int_equal(count_known(IN_USE, NEW_IN_A_REPORT), 0);
    assert_int_equal(count_known(next - NEW_IN_A_REPORT, NEW_IN_A_REPORT), NEW_IN_A_REPORT);
}

static void test_a_want_of_memory_loses_answers_and_spoils_none(void **state) {
    (void)state;
    for (long successes = 0; successes < 24; successes += 3, module.serial++) {
        pages_fail_after(successes);
        for (uintptr_t address = 0; address < FILLING; address++)
            tell(address);
        pages_fail_after(-1);
        assert_true(count_known(0, FILLING) < FILLING);
        tell(FILLING);
        assert_int_equal(count_known(FILLING, 1), 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unloaded_libraries_leave_nothing_behind),
        cmocka_unit_test_setup(test_a_full_cache_stays_near_its_size, fill),
        cmocka_unit_test_setup(test_answers_in_use_outlast_those_asked_for_once, fill),
        cmocka_unit_test(test_a_want_of_memory_loses_answers_and_spoils_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
