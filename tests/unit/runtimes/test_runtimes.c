// The interface between the unwinder and the runtimes, with two made-up runtimes as the whole list.
// One is found in libm and attaches at once. The other is found in cmocka and attaches slowly.
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/rules.h"
#include "shim/stack/unwind.h"
#include "tests/unit/support/plain_test.h"
#include "tests/unit/support/recovered_peeks.h"

#include <dlfcn.h>

// Addresses in no module. A frame of either runtime is called by one of the other, at the next
// byte.
enum { QUICK_CODE = 0x20000, SLOW_CODE = 0x30000, CODE_SIZE = 0x10000, DEPTH = 4 };

static unsigned role_while_attaching = RUNTIMES_NATIVE;

static bool attach(const struct exports *exports, runtime_function_finder *find_function) {
    (void)find_function;
    role_while_attaching = runtimes_role_of(exports->module->id);
    return true;
}

static bool attach_slowly(const struct exports *exports) {
    return exports->tables.symbols;
}

static bool quick_owns(uintptr_t address) {
    return address - QUICK_CODE < CODE_SIZE;
}

static bool slow_owns(uintptr_t address) {
    return address - SLOW_CODE < CODE_SIZE;
}

static bool step(struct runtime_walk *walk, const struct native_frame *native,
                 struct registers *registers) {
    (void)walk;
    uintptr_t depth = native->address % CODE_SIZE + 1;
    uintptr_t caller = (quick_owns(native->address) ? SLOW_CODE : QUICK_CODE) + depth;
    registers->ip = depth < DEPTH ? caller + 1 : 0;
    return !native->has_module;
}

// The frame is the runtime's code, plus how many frames it has added to this walk before.
static bool add_frames(struct runtime_walk *walk, const struct native_frame *native) {
    uintptr_t *count = walk->state;
    frame_ring_put(&walk->ring, native->address / CODE_SIZE * CODE_SIZE + (*count)++);
    return true;
}

const struct runtime_reader *const list_of_readers[] = {
    &(struct runtime_reader){"cbrt", .runs_only_generated_code = true, .attach = attach,
                             .owns = quick_owns, .step = step, .add_frames = add_frames},
    &(struct runtime_reader){"_cmocka_run_group_tests", .runs_only_generated_code = true,
                             .owns = slow_owns, .step = step, .add_frames = add_frames}};
const struct runtime *const list_of_runtimes[] = {
    &(struct runtime){0}, &(struct runtime){.attach_slowly = attach_slowly}};

static frame frames[2 * DEPTH];

static size_t walk_from(uintptr_t address) {
    recovered_peeks_start();
    return unwind_other(NULL, (struct registers){.ip = address},
                        (struct unwind_output){frames, COUNT_OF(frames), UNWIND_SAMPLE});
}

TEST(test_a_module_has_no_role_until_its_runtime_has_attached) {
    recovered_peeks_start();
    void *function = dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");
    assert_int_equal(runtimes_owner_of(QUICK_CODE), RUNTIMES_NATIVE);
    assert_int_equal(runtimes_examine(modules_find((uintptr_t)function), NULL), RUNTIMES_FIRST);
    assert_int_equal(role_while_attaching, RUNTIMES_UNEXAMINED);
    assert_int_equal(runtimes_owner_of(QUICK_CODE), RUNTIMES_FIRST);
    assert_int_equal(runtimes_owner_of(SLOW_CODE), RUNTIMES_NATIVE);
}

// An ELF header stands for code that has no unwind entry.
TEST(test_no_rule_is_guessed_for_a_module_that_waits_for_the_server) {
    recovered_peeks_start();
    const struct module *module = modules_find((uintptr_t)dlsym(NULL, "_cmocka_run_group_tests"));
    assert_int_equal(walk_from(module->header), 2);
    assert_int_equal(frames[1], FRAME_SKIPPED);
    assert_int_equal(rules_find(module->header).kind, RULE_UNKNOWN);
    runtimes_job();
    assert_int_equal(runtimes_role_of(module->id), RUNTIMES_FIRST + 1);
    walk_from(module->header);
    assert_int_equal(rules_find(module->header).kind, RULE_FRAME_POINTER);
}

TEST(test_each_runtime_steps_through_its_own_code_with_its_own_state) {
    const frame expected[DEPTH] = {QUICK_CODE, SLOW_CODE, QUICK_CODE + 1, SLOW_CODE + 1};
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(walk_from(QUICK_CODE), DEPTH);
        assert_memory_equal(frames, expected, sizeof expected);
    }
}

int main(void) {
    settings.runtimes = 1;
    self_start();
    loader_start();
    unwind_start();
    self.mode = SELF_ACTIVE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_module_has_no_role_until_its_runtime_has_attached),
        cmocka_unit_test(test_no_rule_is_guessed_for_a_module_that_waits_for_the_server),
        cmocka_unit_test(test_each_runtime_steps_through_its_own_code_with_its_own_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
