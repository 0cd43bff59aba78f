#include "shim/profiles/waits/ring_wait.h"

#include "shim/process/peek.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/profiles/cpu/unasked.h"

// How far before its call a function may load the call's number.
enum { LONGEST_PRELUDE = 1024 };

enum { WAITS_FOR_EVENTS = 1 };

bool ring_wait_shut_out_ticks(void) {
    if (local.thread && !local.thread->waits_in_ring)
        local.thread->waits_in_ring = true;
    return local.thread && local.thread->timer && !local.in_shim && self_is_active() &&
           !signal_host_uses_it() && signal_mask_block_ticks();
}

#ifdef __x86_64__
// The result has overwritten the call's number, so the code is searched for a move of that number
// to a register.
static bool is_after_call(const ucontext_t *context) {
    enum { SYSCALL = 0x050f, MOVE_TO_REGISTER = 0xb8 };
    enum { MOST_ENTRIES = 1 << 16, MOST_DESCRIPTORS = 1 << 24 };
    const greg_t *saved = context->uc_mcontext.gregs;
    uintptr_t call = (uintptr_t)saved[REG_RIP] - sizeof(uint16_t);
    if (saved[REG_RCX] != saved[REG_RIP] || (uint32_t)saved[REG_RDI] > MOST_DESCRIPTORS ||
        (uint32_t)saved[REG_RSI] > MOST_ENTRIES || (uint32_t)saved[REG_RDX] > MOST_ENTRIES)
        return false;
    struct peek peek = {0};
    peek_open(&peek);
    bool is_found = false, is_call = PEEK(uint16_t, &peek, call) == SYSCALL;
    for (uintptr_t at = call - sizeof(uint32_t);
         is_call && !is_found && !peek.has_failed && call - at < LONGEST_PRELUDE; at--)
        is_found = PEEK(uint32_t, &peek, at) == RING_WAIT_CALL &&
                   (PEEK(uint8_t, &peek, at - 1) & ~7) == MOVE_TO_REGISTER;
    peek_close(&peek);
    return is_found;
}

// The call is made again: one that fails has submitted nothing.
static void resume(ucontext_t *context) {
    greg_t *saved = context->uc_mcontext.gregs;
    if (!(saved[REG_R10] & WAITS_FOR_EVENTS))
        return;
    saved[REG_RAX] = RING_WAIT_CALL;
    saved[REG_RIP] -= (greg_t)sizeof(uint16_t);
}
#else
static bool is_after_call(const ucontext_t *context) {
    enum { SUPERVISOR_CALL = 0xd4000001, NUMBER_REGISTER = 8 };
    const mcontext_t *saved = &context->uc_mcontext;
    return saved->regs[NUMBER_REGISTER] == RING_WAIT_CALL &&
           PEEK(uint32_t, &(struct peek){0}, saved->pc - sizeof(uint32_t)) == SUPERVISOR_CALL;
}

// The result has overwritten the ring's descriptor, so the call can't be made again. It succeeds
// instead, as one that is woken early does, and its caller waits again.
static void resume(ucontext_t *context) {
    enum { FLAGS_REGISTER = 3 };
    if (context->uc_mcontext.regs[FLAGS_REGISTER] & WAITS_FOR_EVENTS)
        context->uc_mcontext.regs[0] = 0;
}
#endif

void ring_wait_after_tick(struct thread *thread, ucontext_t *context, bool is_unasked) {
    bool has_failed = *arch_register_in(context, ARCH_DWARF_RESULT) == (uintptr_t)-EINTR;
    if (!(has_failed || is_unasked) || !is_after_call(context))
        return;
    unasked_note_ring_requests();
    if (!has_failed)
        return;
    thread->waits_in_ring = true;
    uint64_t pending = 0;
    KERNEL(rt_sigpending, &pending, sizeof pending);
    if (!(pending & ~bits_of(&context->uc_sigmask) & ~bit_of(signal_sampling)))
        resume(context);
}
