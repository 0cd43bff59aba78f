#include "shim/process/signals/signal_stack.h"

#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/process/threads/threads.h"

#include <stdalign.h>
#include <sys/auxv.h>

// A tick needs stack for the kernel's signal frame, and for our handler until that has moved to the
// spare stack. From Linux 5.14 the auxiliary vector has the frame's size.
enum { KERNEL_FRAME_SIZE_KEY = 51 };
#define USUAL_KERNEL_FRAME (3584UL)
#define HANDLER_STACK (2 * KIB)

static size_t kernel_frame = USUAL_KERNEL_FRAME;

// The signals whose handlers' masks have the sampling signal only because we added it.
static _Atomic uint64_t masked;

void signal_stack_start(void) {
    size_t told = getauxval(KERNEL_FRAME_SIZE_KEY);
    kernel_frame = told > kernel_frame ? told : kernel_frame;
}

static bool fits_a_tick(size_t free_space) {
    return free_space >= kernel_frame + HANDLER_STACK;
}

int signal_stack_swap(int (*swap)(const stack_t *, stack_t *), const stack_t *stack, stack_t *old) {
    struct thread *thread = local.thread;
    stack_t given = stack ? *stack : (stack_t){0};
    int result = swap(stack, old);
    if (result != 0 || !thread)
        return result;
    if (old && spare_stack_is_at(thread, old->ss_sp)) {
        int in_use = old->ss_flags & SS_ONSTACK;
        *old = fits_a_tick(thread->host_stack.ss_size) ? (stack_t){0} : thread->host_stack;
        old->ss_flags |= old->ss_size ? in_use : SS_DISABLE;
    }
    if (!stack || !self_is_ours())
        return 0;
    bool is_none = given.ss_flags & SS_DISABLE;
    bool is_too_small = !is_none && !fits_a_tick(given.ss_size);
    thread->host_stack = is_none ? (stack_t){0} : given;
    if (is_too_small)
        KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    if (is_too_small || is_none)
        spare_stack_install(thread);
    return 0;
}

size_t signal_stack_free_space(void) {
    const struct thread *thread = local.thread;
    if (!thread)
        return 0;
    size_t free_space = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)thread->host_stack.ss_sp;
    return free_space < thread->host_stack.ss_size ? free_space : 0;
}

bool signal_stack_lets_ticks_in(void) {
    size_t free_space = signal_stack_free_space();
    if (likely(!free_space))
        return true;
    if (!fits_a_tick(free_space) && self_is_active() && !signal_host_uses_it())
        return false;
    local.thread->host_stack_was_open = true;
    return true;
}

// This is put at the top of the spare stack, and its address becomes the stack pointer.
struct jump {
    alignas(16) signal_stack_jumper *jumper;
    void *target;
    int value;
};

// The callers' frames are about to be overwritten, so a walk of the stack must end here.
static void jump_now(void *argument) {
    const struct jump *jump = argument;
    ARCH_OUTERMOST_FRAME();
    jump->jumper(jump->target, jump->value);
    __builtin_trap();
}

// Once we have left the host's signal stack, the kernel reuses it from the top. So we move only for
// a jump that abandons that stack. A jump that unblocks ticks does so, unless a handler has
// unblocked them there before. The jump uses the top of the spare stack, and a tick's sample the
// bottom.
void signal_stack_jump_if_nearly_full(signal_stack_jumper *jumper, sigjmp_buf target, int value) {
    size_t free_space = signal_stack_free_space();
    if (likely(!free_space) || fits_a_tick(free_space) || !signal_sampling ||
        !libc_jump_unblocks(target, signal_sampling) || local.thread->host_stack_was_open)
        return;
    stack_t hosts = local.thread->host_stack, spare = local.thread->spare_stack;
    bool holds_target = (uintptr_t)target - (uintptr_t)hosts.ss_sp < hosts.ss_size;
    if (holds_target || !spare.ss_size || !self_is_ours())
        return;
    struct jump *jump = (struct jump *)((char *)spare.ss_sp + spare.ss_size) - 1;
    *jump = (struct jump){jumper, target, value};
    arch_call_on_stack(jump, jump_now, jump);
}

int signal_stack_set_action(int (*set)(int, const struct sigaction *, struct sigaction *),
                            int number, const struct sigaction *action, struct sigaction *old) {
    if (action && (action->sa_flags & SA_ONSTACK))
        spare_stack_expect_handlers();
    if (!signal_sampling || number == signal_sampling || !signal_is_valid(number))
        return set(number, action, old);
    uint64_t bit = bit_of(number);
    bool was_masked = masked & bit;
    bool masks = action && (action->sa_flags & SA_ONSTACK) &&
                 !sigismember(&action->sa_mask, signal_sampling);
    struct sigaction widened;
    if (masks) {
        widened = *action;
        sigaddset(&widened.sa_mask, signal_sampling);
    }
    int result = set(number, masks ? &widened : action, old);
    if (result == 0 && old && was_masked)
        sigdelset(&old->sa_mask, signal_sampling);
    if (result == 0 && action && masks != was_masked && self_is_ours())
        masked ^= bit;
    return result;
}
