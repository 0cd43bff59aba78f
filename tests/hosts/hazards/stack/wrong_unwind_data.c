// Works underneath assembly whose unwind data is missing or false, and whose frame pointer holds
// whatever it likes.

#include "tests/hosts/hazards/stack/trampolines.h"

DEFINE_WITH(forgot_the_push, "");
DEFINE_WITH(beyond_the_stack, ".cfi_def_cfa_offset 0x7000000; .cfi_offset " RA ", -8");
DEFINE_WITH(calls_itself, ".cfi_def_cfa_offset 0; .cfi_same_value " RA);
DEFINE_WITH(unknown_register, ".cfi_def_cfa 99, 8");
// DW_CFA_def_cfa_expression, with: load from address 0; and jump back to the jump.
DEFINE_WITH(loads_from_null, ".cfi_escape 0x0f, 2, 0x30, 0x06");
DEFINE_WITH(endless_expression, ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");

static void *bad_pointers[7];

static void prepare_bad_pointers(void **cycle) {
    int empty = memfd_create("empty", 0);
    cycle[0] = cycle;
    cycle[1] = (char *)no_rules + 8;
    bad_pointers[1] = (void *)1;
    bad_pointers[2] = (void *)-16;
    bad_pointers[3] = hazard_map(4096, PROT_NONE);
    bad_pointers[4] = mmap(NULL, 4096, PROT_READ, MAP_SHARED, empty, 0);
    bad_pointers[5] = hazard_map_stack(65536) + 65536 - 8;
    bad_pointers[6] = cycle;
}

static void call_through(trampoline function) {
    for (int index = 0; index < COUNT(bad_pointers); index++)
        function(hazard_work, bad_pointers[index]);
}

static void use_false_rules(void) {
    static const trampoline functions[] = {forgot_the_push, trusts_frame_pointer, beyond_the_stack,
                                           calls_itself,    unknown_register,     loads_from_null};
    for (int index = 0; index < COUNT(functions); index++)
        call_through(functions[index]);
}

static void use_endless_expression(void) {
    call_through(endless_expression);
}

static void use_no_rules(void) {
    call_through(no_rules);
}

// Code at an ever new address, which can't be read where the processor allows that, and then goes.
static void use_generated_code(void) {
    static size_t offset;
    enum { SIZE = 1 << 20 };
    char *region = hazard_map(SIZE, PROT_READ | PROT_WRITE);
    offset = (offset + 68) % (SIZE - 256) / 4 * 4;
    size_t length = (uintptr_t)no_rules_end - (uintptr_t)no_rules;
    memcpy(region + offset, no_rules, length);
    __builtin___clear_cache(region + offset, region + offset + length);
    CHECK(mprotect(region, SIZE, PROT_EXEC) == 0);
    call_through((trampoline)(region + offset));
    CHECK(munmap(region, SIZE) == 0);
}

// Sleeping there lets another thread's unwinder have a go as well.
static void nap(void) {
    usleep(2000);
}

static void sleep_underneath(void) {
    for (int index = 0; index < COUNT(bad_pointers); index++) {
        no_rules(nap, bad_pointers[index]);
        trusts_frame_pointer(nap, bad_pointers[index]);
    }
}

int main(int count, char **arguments) {
    void *cycle[2];
    prepare_bad_pointers(cycle);
    hazard_begin(count, arguments);
    hazard_step step = hazard_is("missing")   ? use_no_rules
                       : hazard_is("false")   ? use_false_rules
                       : hazard_is("endless") ? use_endless_expression
                                              : use_generated_code;
    hazard_repeat_beside(step, sleep_underneath, sleep_underneath);
    bad_pointers[6] = NULL;
    return hazard_end();
}
