#include "shim/symbols/jit.h"

#include "shim/base/clock.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static char path[64];
static int file;
static struct arena arena;

static struct symbols_query ask(uintptr_t address) {
    struct symbols_query query = {.address = address}, *queries[] = {&query};
    struct intern texts = text_table(&arena.allocator);
    jit_resolve(path, queries, 1, &texts, NEVER);
    assert_int_equal(query.line_count, 1);
    return query;
}

static const char *name_of(uintptr_t address) {
    return ask(address).lines->name;
}

static int make_map(void **state) {
    (void)state;
    stpcpy(path, "/tmp/pprofshim-map-XXXXXX");
    file = mkostemp(path, O_APPEND);
    arena_start(&arena);
    return file < 0;
}

static int remove_map(void **state) {
    (void)state;
    arena_release(&arena);
    close(file);
    return unlink(path);
}

static void test_each_runtime_s_lines_are_understood(void **state) {
    (void)state;
    dprintf(file, "1000 100 JS:*get size /my app/main.js:12:3\n"
                  "0x0000000000003000 0x0000000000000100 void Main.run(int)\r\n"
                  "4000 b py::Index.add:/app/main.py\n");
    struct symbols_query query = ask(0x10ff);
    assert_string_equal(query.lines->name, "JS:*get size /my app/main.js:12:3");
    assert_int_equal(query.function_offset, 0xff);
    assert_string_equal(name_of(0x3000), "void Main.run(int)");
    assert_string_equal(name_of(0x4000), "py::Index.add:/app/main.py");
    assert_string_equal(name_of(0x1100), "[unknown]");
    assert_false(ask(0x1100).is_named);
}

static void test_a_later_line_wins(void **state) {
    (void)state;
    dprintf(file, "1000 100 old\n");
    assert_string_equal(name_of(0x1050), "old");
    dprintf(file, "1040 20 new\n");
    assert_string_equal(name_of(0x1050), "new");
}

static void test_a_half_written_line_waits_for_its_end(void **state) {
    (void)state;
    dprintf(file, "1000 100 whole\n2000 100 ha");
    assert_string_equal(name_of(0x1000), "whole");
    assert_string_equal(name_of(0x2000), "[unknown]");
    dprintf(file, "lves\n");
    assert_string_equal(name_of(0x2000), "halves");
}

static void test_bad_lines_spoil_no_others(void **state) {
    (void)state;
    dprintf(file, "nonsense\n\n1000\n1000 10\n1000 -1 minus\n%16384s1000 10 tail\n2000 10 good\n",
            "long");
    assert_string_equal(name_of(0x1000), "[unknown]");
    assert_string_equal(name_of(0x2000), "good");
}

static void test_a_map_written_anew_is_read_anew(void **state) {
    (void)state;
    dprintf(file, "1000 100 first\n");
    assert_string_equal(name_of(0x1000), "first");
    assert_int_equal(ftruncate(file, 0), 0);
    dprintf(file, "2000 100 second\n3000 100 third\n");
    assert_string_equal(name_of(0x1000), "[unknown]");
    assert_string_equal(name_of(0x2000), "second");
}

static void test_an_endless_map_keeps_its_newest_lines_and_says_so(void **state) {
    (void)state;
    FILE *stream = fdopen(dup(file), "a");
    for (unsigned i = 1; i <= 300000; i++)
        fprintf(stream, "%x 10 f%u\n", 16 * i, i);
    fclose(stream);
    assert_string_equal(name_of(16 * 300000UL), "f300000");
    assert_string_equal(name_of(16 * 50000UL), "f50000");
    assert_non_null(strstr(ask(16).caveat, "oldest lines were dropped"));
}

static void test_a_map_from_before_this_process_is_refused(void **state) {
    (void)state;
    dprintf(file, "1000 100 stale\n");
    struct timespec yesterday = clock_timespec(clock_calendar() - MINUTE * 60 * 24);
    futimens(file, (struct timespec[]){yesterday, yesterday});
    assert_non_null(strstr(ask(0x1000).caveat, "earlier process"));
}

static void test_a_link_or_a_pipe_is_refused(void **state) {
    (void)state;
    dprintf(file, "1000 100 linked\n");
    char target[64];
    snprintf(target, sizeof target, "/proc/self/fd/%d", file);
    unlink(path);
    assert_non_null(strstr(ask((uintptr_t)ask).caveat, "does not exist"));
    assert_null(ask(0x1000).caveat); // which is not code
    assert_int_equal(symlink(target, path), 0);
    assert_non_null(strstr(ask(0x1000).caveat, "not a regular file"));
    unlink(path);
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_non_null(strstr(ask(0x1000).caveat, "not a regular file"));
}

// Only root can make a file that is another user's, and root's are such files to everyone else.
static void test_another_user_s_map_is_refused(void **state) {
    (void)state;
    char own[sizeof path];
    stpcpy(own, path);
    dprintf(file, "1000 100 planted\n");
    if (geteuid() == 0)
        assert_int_equal(fchown(file, 1, 1), 0);
    else
        stpcpy(path, "/etc/passwd");
    struct symbols_query query = ask(0x1000);
    stpcpy(path, own);
    assert_non_null(strstr(query.caveat, "another user"));
}

#define WITH_MAP(test) cmocka_unit_test_setup_teardown(test, make_map, remove_map)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_MAP(test_each_runtime_s_lines_are_understood),
        WITH_MAP(test_a_later_line_wins),
        WITH_MAP(test_a_half_written_line_waits_for_its_end),
        WITH_MAP(test_bad_lines_spoil_no_others),
        WITH_MAP(test_a_map_written_anew_is_read_anew),
        WITH_MAP(test_an_endless_map_keeps_its_newest_lines_and_says_so),
        WITH_MAP(test_a_map_from_before_this_process_is_refused),
        WITH_MAP(test_a_link_or_a_pipe_is_refused),
        WITH_MAP(test_another_user_s_map_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
