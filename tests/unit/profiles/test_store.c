// The stack store and a table of counters, driven at random beside a simple model.
#include "shim/process/self.h"
#include "shim/profiles/store/reclaim.h"
#include "shim/profiles/store/snapshot.h"
#include "shim/support/hash.h"
#include "tests/unit/support/plain_test.h"

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { SEEDS = 4, HOLDERS = 200, MAX_DEPTH = 40 };

// The model of one thread: the rows that it holds, and all that it has counted.
struct model {
    uint64_t random;
    uint64_t stack_count; // it draws from this many stacks
    int64_t count, amount;
    struct holder {
        struct counters_row *row;
        uint64_t number;
        int64_t least_amount;
    } holders[HOLDERS];
};

static struct counters table = COUNTERS_TABLE();
static struct model thread, handler;
static volatile sig_atomic_t faults;

static uint64_t draw(struct model *model, uint64_t limit) {
    return (model->random = hash_word(0, model->random)) % limit;
}

// Stack number N has N's digits in base 3 as its outer frames, so stacks share callers, and one may
// be the outer part of another.
static size_t frames_of(uint64_t number, frame frames[MAX_DEPTH]) {
    size_t depth = 1 + hash_word(0, number) % MAX_DEPTH;
    for (size_t i = depth; i-- > 0; number /= 3)
        frames[i] = FRAME_MADE_UP_LIMIT + number % 3;
    return depth;
}

static bool has_frames_of(stack_id stack, uint64_t number) {
    frame wanted[MAX_DEPTH], read[MAX_DEPTH + 1];
    size_t depth = frames_of(number, wanted);
    return stacks_depth(stack) == depth && stacks_read(stack, read, COUNT_OF(read)) == depth &&
           memcmp(read, wanted, depth * sizeof *read) == 0;
}

static struct counters_row *row_of(uint64_t number) {
    frame frames[MAX_DEPTH];
    stack_id stack = stacks_intern(frames, frames_of(number, frames));
    struct counters_row *row = counters_row(&table, stack, (struct counters_label){{number % 4}});
    stacks_release(stack);
    return row;
}

static void let_go(struct holder *holder) {
    if (!holder->row)
        return;
    faults += !has_frames_of(holder->row->stack, holder->number) ||
              holder->row->values[COUNTERS_AMOUNT] < holder->least_amount;
    counters_release(holder->row);
    holder->row = NULL;
}

static void record(struct model *model) {
    struct holder *holder = &model->holders[draw(model, HOLDERS)];
    let_go(holder);
    uint64_t number = draw(model, model->stack_count);
    int64_t amount = 1 + (int64_t)draw(model, 1000);
    struct counters_row *row = row_of(number);
    counters_add(row, COUNTERS_COUNT, 1);
    counters_add(row, COUNTERS_AMOUNT, amount);
    model->count++;
    model->amount += amount;
    *holder = (struct holder){row, number, row->values[COUNTERS_AMOUNT]};
    if (draw(model, 4) != 0)
        let_go(holder);
}

// A held row is found again, unless it was inherited.
static void check_holders(const struct model *model) {
    for (const struct holder *holder = model->holders; holder < model->holders + HOLDERS;
         holder++) {
        if (!holder->row)
            continue;
        struct counters_row *row = row_of(holder->number);
        faults += !has_frames_of(holder->row->stack, holder->number) ||
                  (row == holder->row) != counters_is_own(holder->row);
        counters_release(row);
    }
}

static void check_totals(void) {
    int64_t count = 0, amount = 0;
    for (uint32_t id = 0; (id = counters_next(&table, id));) {
        count += counters_get(&table, id)->values[COUNTERS_COUNT];
        amount += counters_get(&table, id)->values[COUNTERS_AMOUNT];
    }
    faults += count != thread.count + handler.count || amount != thread.amount + handler.amount;
}

static void reclaim_all(void) {
    for (uint32_t id = 0; (id = slots_next(&table.rows, id));)
        counters_reclaim(&table, id);
    reclaim_once();
}

static void run(size_t steps, size_t steps_between_reclaims) {
    for (size_t step = 0; step < steps; step++) {
        record(&thread);
        if (draw(&thread, steps_between_reclaims) == 0)
            (draw(&thread, 2) ? reclaim_once : reclaim_all)();
    }
}

static void assert_all_is_given_back(void) {
    check_holders(&thread);
    check_holders(&handler);
    for (size_t i = 0; i < HOLDERS; i++) {
        let_go(&thread.holders[i]);
        let_go(&handler.holders[i]);
    }
    reclaim_all();
    check_totals();
    assert_int_equal(faults, 0);
    assert_int_equal(table.rows.count, 0);
    assert_int_equal(stacks_node_count(), 0);
}

TEST(test_held_rows_and_totals_outlast_any_reclaiming) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        thread.random = seed;
        thread.stack_count = UINT64_C(10) << 2 * seed;
        for (int round = 0; round < 10; round++) {
            run(3000, 100 * seed * seed);
            check_holders(&thread);
            check_totals();
        }
        assert_all_is_given_back();
    }
}

TEST(test_a_crowded_table_keeps_its_largest_and_newest_rows) {
    enum { FIRST = 1000000, COUNT = 5 * COUNTERS_IDLE_LIMIT };
    for (uint64_t number = 0; number < COUNT; number++) {
        int64_t amount = number % 1000 == 0 ? 1000000 : 100 - (int64_t)(number * 99 / COUNT);
        stack_id stack = stacks_intern(&(frame){FIRST + number}, 1);
        counters_record(&table, stack, (struct counters_label){{0}}, 1, amount);
        stacks_release(stack);
        thread.count++;
        thread.amount += amount;
    }
    reclaim_once();
    assert_in_range(table.rows.count, COUNTERS_IDLE_LIMIT / 2, COUNTERS_IDLE_LIMIT);
    size_t large = 0, newest = 0;
    for (uint32_t id = 0; (id = slots_next(&table.rows, id));) {
        uint64_t number = stacks_leaf(counters_get(&table, id)->stack) - FIRST;
        large += number % 1000 == 0;
        newest += number >= COUNT - 1000;
    }
    assert_int_equal(large, COUNT / 1000);
    assert_int_equal(newest, 1000);
    assert_all_is_given_back();
}

TEST(test_a_delta_is_exact_whatever_is_reclaimed_meanwhile) {
    thread.stack_count = 1000000;
    run(2 * (size_t)COUNTERS_IDLE_LIMIT, SIZE_MAX);
    struct arena arena;
    arena_start(&arena);
    const struct snapshot *first = snapshot_take(&arena, &table, snapshot_read_plainly);
    int64_t before = thread.amount, gained = 0;
    for (int round = 0; round < 3; round++) {
        run(COUNTERS_IDLE_LIMIT, SIZE_MAX);
        reclaim_once();
    }
    const struct snapshot *delta = snapshot_take_since(&arena, first, snapshot_read_plainly);
    for (size_t i = 0; i < delta->count; i++) {
        assert_true(delta->rows[i].values[COUNTERS_AMOUNT] > 0);
        gained += delta->rows[i].values[COUNTERS_AMOUNT];
    }
    assert_int_equal(delta->rows[delta->count - 1].id, COUNTERS_RECLAIMED);
    assert_int_equal(gained, thread.amount - before);
    arena_release(&arena);
    assert_all_is_given_back();
}

// The child never goes back to what was interrupted, as if another thread had forked. So a count
// may be half made there, but every held row must be whole, and the table must go on working.
static void fork_and_check(bool is_between_steps) {
    pid_t child = fork();
    if (child == 0) {
        counters_after_fork(self.identity);
        self.identity++;
        check_holders(&handler);
        for (int step = 0; step < 300; step++)
            record(&handler);
        reclaim_all();
        check_holders(&handler);
        if (is_between_steps)
            check_totals();
        _exit(faults != 0);
    }
    int status = 1;
    waitpid(child, &status, 0);
    faults += status != 0;
}

TEST(test_a_forked_child_keeps_what_is_held_and_the_totals) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        thread.random = handler.random = seed;
        thread.stack_count = handler.stack_count = 5000;
        for (int step = 0; step < 500; step++)
            record(&handler);
        run(2000, 700);
        fork_and_check(true);
    }
    assert_all_is_given_back();
}

static volatile sig_atomic_t is_interrupting, interruptions;

static void interrupt(int number, siginfo_t *information, void *context) {
    (void)number, (void)information;
    interruptions++;
    if (draw(&handler, 8) == 0)
        record(&handler);
    if (draw(&handler, 4000) == 0)
        fork_and_check(false);
#ifdef __x86_64__
    // With the trap flag, the handler runs after every instruction.
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_interrupting ? *flags | 0x100 : *flags & ~0x100;
#else
    (void)context;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = is_interrupting * 20}, NULL);
#endif
}

TEST(test_a_handler_may_record_or_fork_at_any_instruction) {
    struct sigaction action = {.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    for (uint64_t seed = 1; seed <= 3; seed++) {
        thread.random = seed;
        handler.random = ~seed;
        thread.stack_count = handler.stack_count = 3 * seed;
        interruptions = 0;
        is_interrupting = true;
        raise(SIGALRM);
        while (interruptions < 30000)
            run(1, 4);
        is_interrupting = false;
        raise(SIGALRM);
        assert_all_is_given_back();
    }
}

int main(void) {
    self_identity();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_held_rows_and_totals_outlast_any_reclaiming),
        cmocka_unit_test(test_a_crowded_table_keeps_its_largest_and_newest_rows),
        cmocka_unit_test(test_a_delta_is_exact_whatever_is_reclaimed_meanwhile),
        cmocka_unit_test(test_a_forked_child_keeps_what_is_held_and_the_totals),
        cmocka_unit_test(test_a_handler_may_record_or_fork_at_any_instruction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
