// The module under test is a copy of this program.
#include "shim/symbols/symbols.h"

#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/symbols/lookup.h"
#include "tests/unit/support/unloaded.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cmocka.h>

extern const char __executable_start[], etext[];

static char path[64];
static int file;
static struct arena arena;
static long counters[4];

static __attribute__((noinline)) uintptr_t call_site(void) {
    return (uintptr_t)__builtin_return_address(0) - 1;
}

enum { INNER_LINE = __LINE__ + 1 };
static ALWAYS_INLINE uintptr_t inner(void) {
    volatile uintptr_t address = call_site();
    return address;
}

enum { OUTER_LINE = __LINE__ + 1 };
static __attribute__((noinline)) uintptr_t outer(void) {
    return inner();
}

static struct module fresh_module(void) {
    struct module module = unloaded_module(path);
    module.bias = (uintptr_t)__executable_start;
    return module;
}

static struct symbols_query ask(const struct module *module) {
    struct symbols_query query = {.module = module, .address = outer()};
    symbols_resolve(&arena, &query, 1);
    return query;
}

static void assert_whole(struct symbols_query query) {
    assert_null(query.caveat);
    assert_int_equal(query.line_count, 2);
    assert_string_equal(query.lines[0].name, "inner");
    assert_int_equal(query.lines[0].start_line, INNER_LINE);
    assert_int_equal(query.lines[0].line, INNER_LINE + 1);
    assert_string_equal(query.lines[1].name, "outer");
    assert_int_equal(query.lines[1].start_line, OUTER_LINE);
    assert_int_equal(query.lines[1].line, OUTER_LINE + 1);
    assert_int_equal(query.function_offset, query.address - (uintptr_t)outer);
    assert_true(query.lines[1].file[0] == '/' && strstr(query.lines[1].file, __FILE__));
}

static int copy_program(void **state) {
    (void)state;
    stpcpy(path, "/tmp/pprofshim-module-XXXXXX");
    file = mkstemp(path);
    int program = open("/proc/self/exe", O_RDONLY);
    ssize_t copied = sendfile(file, program, NULL, GIB);
    close(program);
    arena_start(&arena);
    return copied <= 0;
}

static int remove_program(void **state) {
    (void)state;
    assert_null(descriptor_first());
    arena_release(&arena);
    close(file);
    unlink(path);
    return 0;
}

static void test_a_known_address_needs_no_file(void **state) {
    (void)state;
    struct module module = fresh_module();
    assert_whole(ask(&module));
    unlink(path);
    assert_whole(ask(&module));
}

static void test_a_variable_is_named_only_within_its_size(void **state) {
    (void)state;
    struct module module = fresh_module();
    uintptr_t start = (uintptr_t)counters;
    assert_string_equal(symbols_name_variable(&arena, &module, start), "counters");
    assert_string_equal(symbols_name_variable(&arena, &module, start + 16), "counters+0x10");
    // The sanitizer leaves a gap after each variable.
    assert_null(symbols_name_variable(&arena, &module, start + sizeof counters));
    assert_null(symbols_name_variable(&arena, &module, outer()));
}

static void test_a_file_that_changed_gives_no_names(void **state) {
    (void)state;
    struct module module = fresh_module();
    assert_int_equal(write(file, "", 1), 1);
    struct symbols_query query = ask(&module);
    assert_false(query.is_named);
    assert_non_null(strstr(query.lines->name, "+0x"));
    assert_non_null(strstr(query.caveat, "gone or replaced"));
}

static void test_out_of_time_gives_symbols_and_is_not_remembered(void **state) {
    (void)state;
    struct module module = fresh_module();
    struct symbols_query query = {.module = &module, .address = outer()}, *queries[] = {&query};
    struct intern texts = text_table(&arena.allocator);
    lookup_answer(&(struct lookup){&module, TABLES_CODE, &texts, 0, NEVER, false}, queries, 1);
    assert_int_equal(query.line_count, 1);
    assert_string_equal(query.lines->name, "outer");
    assert_non_null(strstr(query.caveat, "time to read"));
    assert_whole(ask(&module));
}

static void test_batches_share_one_time_limit(void **state) {
    (void)state;
    struct module first = fresh_module(), second = fresh_module();
    struct symbols_budget budget = {0};
    struct symbols_query query = {.module = &first, .address = outer()};
    symbols_resolve_batch(&arena, &query, 1, &budget);
    assert_whole(query);
    assert_true(budget.spent > 0);

    budget.spent += LOOKUP_DEBUG_TIME + SECOND;
    symbols_resolve_batch(&arena, &query, 1, &budget);
    assert_whole(query);
    query.module = &second;
    symbols_resolve_batch(&arena, &query, 1, &budget);
    assert_string_equal(query.lines->name, "outer");
    assert_non_null(strstr(query.caveat, "time to read"));
}

static void test_a_want_of_memory_is_told_and_not_remembered(void **state) {
    (void)state;
    for (long successes = 0, whole = 0; whole < 3; successes++) {
        struct module module = fresh_module();
        pages_fail_after(successes);
        struct symbols_query query = ask(&module);
        pages_fail_after(-1);
        if (!arena.allocator.failed && !query.caveat) {
            assert_whole(query);
            whole++;
        }
        arena_release(&arena);
        assert_whole(ask(&module));
        arena_release(&arena);
    }
}

static void test_a_want_of_descriptors_is_told_and_not_remembered(void **state) {
    (void)state;
    struct module module = fresh_module();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    struct symbols_query query = ask(&module);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_non_null(strstr(query.caveat, "could not be read this time"));
    assert_whole(ask(&module));
}

struct job {
    const struct module *module;
    size_t stride;
    struct arena arena;
    struct symbols_query *queries;
    size_t count;
    bool is_done;
};

// The last query is the one that `assert_whole` knows.
static void resolve_everything(void *context) {
    struct job *job = context;
    arena_start(&job->arena);
    job->count = (size_t)(etext - __executable_start) / job->stride;
    job->queries = ARENA_NEW(&job->arena, struct symbols_query, job->count);
    for (size_t i = 0; i < job->count; i++)
        job->queries[i] = (struct symbols_query){
            .module = job->module, .address = (uintptr_t)__executable_start + i * job->stride};
    job->queries[job->count - 1].address = outer();
    // An hour's credit, so that a busy machine gives the same answers.
    struct symbols_budget budget = {.spent = -3600 * SECOND, .is_last_batch = true};
    symbols_resolve_batch(&job->arena, job->queries, job->count, &budget);
    job->is_done = true;
}

static void add_size(uintptr_t start, size_t size, void *total) {
    (void)start;
    *(size_t *)total += size;
}

static void test_tasks_at_once_agree_and_leave_only_a_bounded_cache(void **state) {
    (void)state;
    struct module modules[] = {fresh_module(), fresh_module(), fresh_module()};
    struct job jobs[2 * COUNT_OF(modules)];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i] = (struct job){.module = &modules[i / 2], .stride = 24};
        assert_non_null(task_start(resolve_everything, &jobs[i]));
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        while (!jobs[i].is_done)
            task_turn(&(struct descriptor){0}, NEVER);
    size_t compared = 0;
    for (size_t i = COUNT_OF(jobs); i-- > 0; arena_release(&jobs[i].arena)) {
        for (size_t j = 0; j < jobs[i].count; j++) {
            const struct symbols_query *one = &jobs[i].queries[j], *other = &jobs[0].queries[j];
            assert_string_equal(one->lines[one->line_count - 1].name,
                                other->lines[other->line_count - 1].name);
            assert_int_equal(!one->caveat, !other->caveat);
            assert_int_equal(one->line_count, other->line_count);
            assert_int_equal(one->lines->line, other->lines->line);
            compared += i > 0;
        }
    }
    assert_true(compared > 1000);

    struct job flood = {.module = modules, .stride = 2};
    resolve_everything(&flood);
    assert_true(flood.count > 100000);
    arena_release(&flood.arena);
    size_t mapped = 0;
    pages_each(add_size, &mapped);
    assert_in_range(mapped, 2 * MIB, 6 * MIB);
}

static void test_a_file_cut_short_while_it_is_read_gives_no_wrong_name(void **state) {
    (void)state;
    struct module module = fresh_module();
    struct job job = {.module = &module, .stride = 8};
    assert_non_null(task_start(resolve_everything, &job));
    while (!descriptor_first() && !job.is_done)
        task_turn(&(struct descriptor){0}, NEVER);
    assert_int_equal(ftruncate(file, 4096), 0);
    while (!job.is_done)
        task_turn(&(struct descriptor){0}, NEVER);
    size_t short_answers = 0;
    for (size_t i = 0; i < job.count; i++)
        short_answers += job.queries[i].caveat != NULL;
    assert_true(short_answers > 0);
    const struct symbols_query *known = &job.queries[job.count - 1];
    if (known->is_named)
        assert_string_equal(known->lines[known->line_count - 1].name, "outer");
    arena_release(&job.arena);
}

#define WITH_COPY(test) cmocka_unit_test_setup_teardown(test, copy_program, remove_program)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_COPY(test_a_known_address_needs_no_file),
        WITH_COPY(test_a_variable_is_named_only_within_its_size),
        WITH_COPY(test_a_file_that_changed_gives_no_names),
        WITH_COPY(test_out_of_time_gives_symbols_and_is_not_remembered),
        WITH_COPY(test_batches_share_one_time_limit),
        WITH_COPY(test_a_want_of_memory_is_told_and_not_remembered),
        WITH_COPY(test_a_want_of_descriptors_is_told_and_not_remembered),
        WITH_COPY(test_tasks_at_once_agree_and_leave_only_a_bounded_cache),
        WITH_COPY(test_a_file_cut_short_while_it_is_read_gives_no_wrong_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
