#include "shim/profiles/waits/ring_wait.h"

#include "shim/process/peek.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"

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
// to a register. The call is then made again: one that fails has submitted nothing.
static bool resume(ucontext_t *context) {
    enum { SYSCALL = 0x050f, MOVE_TO_REGISTER = 0xb8, MOST_ENTRIES = 1 << 16 };
    greg_t *saved = context->uc_mcontext.gregs;
    uintptr_t call = (uintptr_t)saved[REG_RIP] - sizeof(uint16_t);
    if (saved[REG_RCX] != saved[REG_RIP] || !(saved[REG_R10] & WAITS_FOR_EVENTS) ||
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
    if (is_found) {
        saved[REG_RAX] = RING_WAIT_CALL;
        saved[REG_RIP] = (greg_t)call;
    }
    return is_found;
}
#else
// The result has overwritten the ring's descriptor, so the call can't be made again. It succeeds
// instead, as one that is woken early does, and its caller waits again.
static bool resume(ucontext_t *context) {
    enum { SUPERVISOR_CALL = 0xd4000001, NUMBER_REGISTER = 8, FLAGS_REGISTER = 3 };
    mcontext_t *saved = &context->uc_mcontext;
    bool is_found =
        saved->regs[NUMBER_REGISTER] == RING_WAIT_CALL &&
        saved->regs[FLAGS_REGISTER] & WAITS_FOR_EVENTS &&
        PEEK(uint32_t, &(struct peek){0}, saved->pc - sizeof(uint32_t)) == SUPERVISOR_CALL;
    if (is_found)
        saved->regs[0] = 0;
    return is_found;
}
#endif

bool ring_wait_resume(ucontext_t *context) {
    uint64_t pending = 0;
    if (likely(*arch_register_in(context, ARCH_DWARF_RESULT) != (uintptr_t)-EINTR))
        return false;
    KERNEL(rt_sigpending, &pending, sizeof pending);
    return !(pending & ~bits_of(&context->uc_sigmask) & ~bit_of(signal_sampling)) &&
           resume(context);
}
