// The code that the interpreter generates: the traces of its JIT, and the trampolines of -X perf.
// The thread's Python frames say what either is running, so a walk only has to get past it.
#include "shim/base/instruction.h"
#include "shim/runtimes/python/python.h"

enum { PAGE = 4096, PAGES = 1 << 16, WORD = sizeof(uintptr_t) };

// A trace and the code that enters it use less of the stack than this, and so does the evaluator.
enum { LARGEST_FRAME = 2048 };

// By a page's number: its tag, if the interpreter was the last to make it executable. So the code
// of another compiler in the process, such as numba's, keeps its own frames.
static SPARSE _Atomic uint8_t tags[PAGES];
static _Atomic bool has_generated;

// It tells apart the pages that share an entry, and is never 0.
static uint8_t tag_of(uintptr_t page) {
    return (uint8_t)(page / PAGES % UINT8_MAX + 1);
}

static bool is_generated(uintptr_t page) {
    return tags[page % PAGES] == tag_of(page);
}

void python_jit_note_code(uintptr_t caller, struct runtime_range code) {
    bool is_ours = runtime_range_has(python.code, caller);
    if (!is_ours && !has_generated)
        return;
    has_generated = true;
    for (size_t i = 0, page = code.start / PAGE; i * PAGE < code.size && i < PAGES; i++, page++)
        if (is_ours || is_generated(page))
            tags[page % PAGES] = is_ours ? tag_of(page) : 0;
}

bool python_jit_owns(uintptr_t address) {
    return has_generated && is_generated(address / PAGE);
}

static uint64_t code_before(struct peek *peek, uintptr_t return_address) {
    return peek_word(peek, return_address - sizeof(uint64_t));
}

static bool returns_to_evaluator(struct peek *peek, uintptr_t address) {
    return python_is_evaluator(address) && instruction_ends_in_call(code_before(peek, address));
}

// True of a word that may be the frame pointer of the function whose frame starts above `slot`.
static bool is_frame_pointer(struct peek *peek, uintptr_t word, uintptr_t slot) {
    return word - slot < LARGEST_FRAME && word % (2 * sizeof word) == 0 &&
           instruction_ends_in_call(code_before(peek, peek_word(peek, word + WORD)));
}

// The older trampolines end in `sub $8, %rsp; call *%rcx`, and the newer set a frame pointer.
static bool is_old_trampoline(struct peek *peek, uintptr_t return_address) {
    return code_before(peek, return_address) >> 16 == UINT64_C(0xd1ff08ec8348);
}

// Before 3.15, traces for x86 have no unwind rules and put the frame pointer's register to other
// uses. But only the evaluator calls them, and they jump to each other, so its return address is
// near. If it has a frame pointer, that is still in the register or was saved on the
// way.
bool python_jit_step(struct runtime_walk *walk, const struct native_frame *native,
                     struct registers *registers) {
    bool has_just_set_frame_pointer = registers->fp == registers->sp;
    if (ARCH_HAS_LINK_REGISTER || python.layout->minor >= 15 || native->has_module ||
        has_just_set_frame_pointer)
        return false;
    struct peek *peek = &walk->peek;
    uintptr_t slot = registers->sp, fp = registers->fp;
    if (is_old_trampoline(peek, registers->ip)) {
        slot += WORD;
    } else {
        for (peek->has_failed = false; !returns_to_evaluator(peek, peek_word(peek, slot));)
            if ((slot += WORD) - registers->sp >= LARGEST_FRAME || peek->has_failed)
                return false;
        for (uintptr_t at = slot; at > registers->sp && !is_frame_pointer(peek, fp, slot);)
            fp = peek_word(peek, at -= WORD);
    }
    *registers = (struct registers){.ip = peek_word(peek, slot), .sp = slot + WORD, .fp = fp};
    return true;
}
