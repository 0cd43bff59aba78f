#include "shim/process/signal_stack.h"

#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signal.h"
#include "shim/process/spare_stack.h"
#include "shim/process/threads.h"

#include <sys/auxv.h>

// The kernel's frame for a signal, which it tells of from Linux 5.14, and our handler's own needs.
enum { KERNEL_FRAME_SIZE_KEY = 51 };
#define USUAL_KERNEL_FRAME (3584UL)
#define HANDLER_ROOM (2 * KIB)

static size_t kernel_frame = USUAL_KERNEL_FRAME;

// The signals whose handlers' masks have the sampling signal only because we added it.
static _Atomic uint64_t masked;

void signal_stack_start(void) {
    size_t told = getauxval(KERNEL_FRAME_SIZE_KEY);
    kernel_frame = told > kernel_frame ? told : kernel_frame;
}

int signal_stack_swap(int (*swap)(const stack_t *, stack_t *), const stack_t *stack, stack_t *old) {
    struct thread *thread = local.thread;
    stack_t given = stack ? *stack : (stack_t){0};
    int result = swap(stack, old);
    if (result != 0 || !thread)
        return result;
    if (old && spare_stack_is_at(thread, old->ss_sp)) {
        int in_use = old->ss_flags & SS_ONSTACK;
        *old = thread->replaced_stack;
        old->ss_flags |= old->ss_size ? in_use : SS_DISABLE;
    }
    if (!stack || !self_is_ours())
        return 0;
    bool is_too_small =
        !(given.ss_flags & SS_DISABLE) && given.ss_size < kernel_frame + HANDLER_ROOM;
    thread->replaced_stack = is_too_small ? given : (stack_t){0};
    if (is_too_small)
        KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    if (is_too_small || (given.ss_flags & SS_DISABLE))
        spare_stack_lend(thread);
    return 0;
}

int signal_stack_set_action(int (*set)(int, const struct sigaction *, struct sigaction *),
                            int number, const struct sigaction *action, struct sigaction *old) {
    if (action && (action->sa_flags & SA_ONSTACK) && !local.in_shim)
        spare_stack_expect_handlers();
    if (!signal_sampling || local.in_shim || number < 1 || number > 64)
        return set(number, action, old);
    uint64_t bit = UINT64_C(1) << (number - 1);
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
