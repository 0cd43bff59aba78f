// Each function here starts in a way of its own, and gives 7 for 0 and otherwise its argument.
#include "shim/process/patch.h"
#include "tests/unit/support/plain_test.h"

#define FUNCTION(name, code)                                                                       \
    extern uintptr_t name(uintptr_t);                                                              \
    extern const char name##_end[];                                                                \
    __asm__(".text; .globl " #name ", " #name "_end; .balign 16\n" #name ": " code "\n" #name      \
            "_end: .balign 16")

#ifdef __x86_64__
#define BODY "\nmov $7, %eax; test %rdi, %rdi; cmovne %rdi, %rax; ret"

__attribute__((used)) static const uintptr_t seven = 7;
FUNCTION(plain, BODY);
__attribute__((used)) static uintptr_t (*volatile slot)(uintptr_t) = plain;

FUNCTION(pushes, "push %rbp; mov %rsp, %rbp; push %rbx; pop %rbx; pop %rbp" BODY);
FUNCTION(landing_pad, "endbr64" BODY);
FUNCTION(makes_room, "sub $0x108, %rsp; mov %rdi, (%rsp); mov (%rsp), %rdi; add $0x108, %rsp" BODY);
FUNCTION(cannot_repeat, "inc %rdi; dec %rdi" BODY);
FUNCTION(indexes, "lea 1(,%rdi,1), %rdi; dec %rdi" BODY);
FUNCTION(short_branch, "test %rdi, %rdi; je 1f; mov %rdi, %rax; ret; 1: mov $7, %eax; ret");
FUNCTION(near_branch, "test %rdi, %rdi; {disp32} je plain; mov %rdi, %rax; ret");
FUNCTION(loads,
         "push %rbx; mov seven(%rip), %rax; pop %rbx; test %rdi, %rdi; cmovne %rdi, %rax; ret");
FUNCTION(compares, "nop; cmpq $7, seven(%rip); jne 1f" BODY "; 1: ud2");
FUNCTION(calls, "push %rbx; call plain; pop %rbx; ret");
FUNCTION(calls_slot, "push %rbx; call *slot(%rip); pop %rbx; ret");
FUNCTION(jumps_slot, "jmp *slot(%rip)");
FUNCTION(just_fits, "xor %esi, %esi; xor %edx, %edx; jmp 9f; 9:" BODY);
FUNCTION(before_padding, "xor %esi, %esi; jmp 9f");
__asm__("9:" BODY);

FUNCTION(unknown, "fnop; fnop; fnop" BODY);
FUNCTION(breakpoint, "push %rbx; int3; pop %rbx" BODY);
FUNCTION(counts_down, "loop 1f; 1:" BODY);
FUNCTION(calls_register, "push %rbx; call *%rsi; pop %rbx; ret");
FUNCTION(loops, "push %rbx; xor %ebx, %ebx; 1: inc %ebx; cmp $3, %ebx; jne 1b; pop %rbx" BODY);
FUNCTION(loops_rarely, "push %rbx; mov %rdi, %rbx; 8: test %rsp, %rsp; je 9f; pop %rbx" BODY);
__asm__("9: jmp 8b");
FUNCTION(too_short, "xor %eax, %eax; ret; mov $1, %eax; ret");

#define MOVABLE                                                                                    \
    PATCH(pushes), PATCH(landing_pad), PATCH(makes_room), PATCH(cannot_repeat), PATCH(indexes),    \
        PATCH(short_branch), PATCH(near_branch), PATCH(loads), PATCH(compares), PATCH(calls),      \
        PATCH(calls_slot), PATCH(jumps_slot), PATCH(just_fits), PATCH(before_padding)
#define REFUSED                                                                                    \
    PATCH(unknown), PATCH(breakpoint), PATCH(counts_down), PATCH(calls_register), PATCH(loops),    \
        PATCH(loops_rarely), PATCH(too_short)
enum { PUSH_SIZE = 1 };
#else
#define BODY "\nmov x1, #7; cmp x0, #0; csel x0, x0, x1, ne; ret"
#define LOADED "\ncmp x0, #0; csel x0, x0, x1, ne; ret"

__attribute__((used)) static const uintptr_t seven = 7;
FUNCTION(plain, BODY);

FUNCTION(pushes, "stp x29, x30, [sp, #-16]!; ldp x29, x30, [sp], #16" BODY);
FUNCTION(signs, "hint #25; hint #29" BODY);
FUNCTION(branches, "cbz x0, plain; ret");
FUNCTION(tests_bit, "tbz x0, #1, plain; ret");
FUNCTION(jumps, "b plain");
FUNCTION(page, "adrp x1, seven; ldr x1, [x1, :lo12:seven]" LOADED);
FUNCTION(address, "adr x1, 1f; ldr x1, [x1]" LOADED "; 1: .quad 7");

FUNCTION(literal, "ldr x1, 1f" LOADED "; 1: .quad 7");
FUNCTION(breakpoint, "brk #0" BODY);

#define MOVABLE                                                                                    \
    PATCH(pushes), PATCH(signs), PATCH(branches), PATCH(tests_bit), PATCH(jumps), PATCH(page),     \
        PATCH(address)
#define REFUSED PATCH(literal), PATCH(breakpoint)
enum { PUSH_SIZE = 4 };
#endif

#define PATCH(name)                                                                                \
    {                                                                                              \
        .controls.handler = count, .entry = (uintptr_t)(name),                                     \
        .size = (uintptr_t)name##_end - (uintptr_t)(name)                                          \
    }

static struct patch_results count(PATCH_PARAMETERS, double passed) {
    patch_from(passed)->detail++;
    return patch_from(passed)->original(PATCH_ARGUMENTS);
}

static int take_first(struct dl_phdr_info *object, size_t size, void *first) {
    (void)size;
    *(struct dl_phdr_info *)first = *object;
    return 1;
}

static enum patch_result apply(struct patch *patches, size_t count) {
    struct dl_phdr_info program;
    dl_iterate_phdr(take_first, &program);
    return patch_apply(&program, patches, count);
}

TEST(test_one_entry_that_cannot_be_moved_leaves_every_entry_as_it_was) {
    const struct patch refused[] = {REFUSED};
    char before[16];
    memcpy(before, pushes, sizeof before);
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct patch patches[] = {PATCH(pushes), refused[i]};
        assert_int_equal(apply(patches, 2), PATCH_UNKNOWN_CODE);
        assert_memory_equal(before, pushes, sizeof before);
    }
}

TEST(test_a_patched_function_passes_its_handler_once_and_does_what_it_did) {
    const struct patch wanted[] = {MOVABLE};
    static struct patch patches[COUNT_OF(wanted)];
    memcpy(patches, wanted, sizeof wanted);
    assert_int_equal(apply(patches, COUNT_OF(patches)), PATCH_DONE);
    for (const struct patch *patch = patches; patch < patches + COUNT_OF(patches); patch++) {
        uintptr_t (*function)(uintptr_t) = (__typeof__(function))patch->entry;
        assert_int_equal(function(0), 7);
        assert_int_equal(function(1234), 1234);
        assert_int_equal(patch->detail, 2);
        assert_int_equal(patch_origin_of((uintptr_t)patch->original), patch->entry);
        assert_ptr_equal(patch_original_of(function), patch->original);
    }
    // After the push, the unwind rule is that of the function's second instruction.
    assert_int_equal(patch_origin_of((uintptr_t)patches->original + PUSH_SIZE),
                     patches->entry + PUSH_SIZE);
    assert_int_equal(patch_origin_of((uintptr_t)plain), (uintptr_t)plain);
#ifdef __x86_64__
    // What a uprobe runs, and puts back.
    assert_memory_equal(pushes, "\x55\xe9", 2);
    assert_memory_equal(short_branch, "\x48\x85\xff\xe9", 4);
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_entry_that_cannot_be_moved_leaves_every_entry_as_it_was),
        cmocka_unit_test(test_a_patched_function_passes_its_handler_once_and_does_what_it_did)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
