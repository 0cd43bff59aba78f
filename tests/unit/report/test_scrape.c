// Scrapes of a table that outgrows its replies, read as a scraper reads them.
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/store/cursor.h"
#include "shim/report/fold.h"
#include "shim/support/hash.h"
#include "tests/unit/support/plain_test.h"

#include <stdlib.h>

enum { STACKS = 3000, MOST_ROWS = 200, FIRST_ADDRESS = 0x10000, OTHERS = STACKS };

static struct counters table = COUNTERS_TABLE();
static const struct profile_shape shape = {
    {{"contentions", "count"}, {"delay", "nanoseconds"}}, 2, {"contentions", "count"}, NULL};
static const struct report_kind kind = {"test", .shape = &shape, .has_delta = true, .table = &table,
                                        .read = snapshot_read_plainly};

// What each stack has gained since the last scrape, and in all.
static int64_t gained[STACKS], lifetime;

// Scrapers differ: one remembers only the last scrape, and another every row that it has seen.
static struct known_row { int64_t generation, value, scrape; } known[STACKS + 1];
static int64_t scrapes, withdrawn;

static void add(size_t number, int64_t amount) {
    stack_id stack = stacks_intern(&(frame){FIRST_ADDRESS + number}, 1);
    counters_record(&table, stack, (struct counters_label){{0}}, 1, amount);
    stacks_release(stack);
    gained[number] += amount;
    lifetime += amount;
}

static int64_t withdrawn_in(const struct profile *profile) {
    for (size_t i = 0; i < profile->comment_count; i++) {
        const char *figure = strstr(profile->comments[i], " and delay=");
        if (figure)
            return strtoll(figure + strlen(" and delay="), NULL, 10);
    }
    return 0;
}

static struct report *take(struct arena *arena) {
    arena_start(arena);
    return report_take(&kind, &(struct report_request){.arena = arena});
}

static const struct profile *fold(struct report *report) {
    return fold_report(report,
                       (struct fold_options){{MOST_ROWS, .bytes = 2 * MIB}, .is_scrape = true});
}

// Every row's difference must be just what its stack gained, and the rest must be in the catch-all.
static void scrape_from(struct report *report, bool is_shown[STACKS]) {
    const struct profile *profile = fold(report);
    assert_in_range(profile->sample_count, 0, MOST_ROWS);
    int64_t unplaced = 0, total = withdrawn = withdrawn_in(profile);
    for (size_t number = 0; number < STACKS; number++)
        unplaced += gained[number];
    memset(is_shown, 0, STACKS);
    scrapes++;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        uint64_t address = profile->locations[sample->locations[0] - 1].address;
        size_t number = address == FRAME_OTHER_STACKS ? OTHERS : address - FIRST_ADDRESS;
        const struct profile_label *label = profile_find_label(sample, "generation");
        struct known_row now = {label ? label->number : 0, sample->values[1], scrapes};
        struct known_row last = known[number];
        bool is_same_row = last.scrape && last.generation == now.generation;
        assert_true(!is_same_row || last.scrape == scrapes - 1);
        int64_t difference = now.value - (is_same_row ? last.value : 0);
        if (number != OTHERS) {
            assert_int_equal(difference, gained[number]);
            is_shown[number] = true;
        }
        assert_true(difference >= 0);
        unplaced -= difference;
        total += now.value;
        known[number] = now;
    }
    assert_int_equal(unplaced, 0);
    assert_int_equal(total, lifetime);
    memset(gained, 0, sizeof gained);
}

static void scrape(bool is_shown[STACKS]) {
    struct arena arena;
    scrape_from(take(&arena), is_shown);
    arena_release(&arena);
}

TEST(test_a_stack_with_a_count_and_no_amount_has_a_row) {
    bool is_shown[STACKS];
    add(1, 0);
    scrape(is_shown);
    assert_true(is_shown[1]);
}

TEST(test_a_scrape_that_a_later_one_overtakes_keeps_the_rows_of_that_one) {
    bool is_shown[STACKS];
    struct arena arena;
    struct report *earlier = take(&arena);
    add(2, 5);
    scrape(is_shown);
    scrape_from(earlier, is_shown);
    arena_release(&arena);
    assert_true(is_shown[2]);
    assert_int_equal(withdrawn, 0);
}

TEST(test_a_scraper_sees_just_the_growth_through_folding_and_reclaiming) {
    bool is_shown[STACKS];
    uint64_t random = 1;
    for (int64_t round = 1; round <= 60; round++) {
        for (int i = 0; i < 150; i++) {
            random = hash_word(0, random);
            add(random % STACKS, 1 + (int64_t)(random >> 60) * round * round);
        }
        // Real reclaiming spares the rows that are shown, except those of a library that is gone.
        for (uint32_t id = 0; round % 7 == 0 && (id = slots_next(&table.rows, id));) {
            if (!cursor_any_wants(&table, id))
                cursor_note_reclaimed(&table, id, counters_reclaim(&table, id));
        }
        scrape(is_shown);
    }
    assert_true(known[OTHERS].value > 0);
    assert_true(withdrawn > 0);
}

TEST(test_a_stack_that_grows_now_gets_a_row_however_large_the_old_ones_are) {
    bool is_shown[STACKS];
    for (size_t number = 1; number < STACKS; number++)
        add(number, 1000000000);
    scrape(is_shown);
    add(0, 1000);
    scrape(is_shown);
    assert_true(is_shown[0]);
}

TEST(test_rows_stay_as_they_are_while_nothing_happens) {
    bool before[STACKS], after[STACKS];
    scrape(before);
    scrape(after);
    assert_memory_equal(before, after, sizeof before);
}

int main(void) {
    self_start();
    loader_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_with_a_count_and_no_amount_has_a_row),
        cmocka_unit_test(test_a_scrape_that_a_later_one_overtakes_keeps_the_rows_of_that_one),
        cmocka_unit_test(test_a_scraper_sees_just_the_growth_through_folding_and_reclaiming),
        cmocka_unit_test(test_a_stack_that_grows_now_gets_a_row_however_large_the_old_ones_are),
        cmocka_unit_test(test_rows_stay_as_they_are_while_nothing_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
