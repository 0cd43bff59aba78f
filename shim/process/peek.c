#include "shim/process/peek.h"

#include "shim/base/argument.h"
#include "shim/base/caveats.h"
#include "shim/process/gate.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/thread.h"

#include <sys/prctl.h>
#include <sys/uio.h>

// Null pointers with an offset, and numbers that are too large to be addresses, fail with no fault.
#define LOWEST (64 * KIB)
#define SPAN ((UINT64_C(1) << 48) - LOWEST)

// The mask while a peek is open. It includes libc's private signals, so no mask of the host's
// equals it, and a handler can tell from it that it has interrupted a peek.
#define OPEN_MASK (~(SIGNAL_BAD_ADDRESS | bit_of(SIGKILL) | bit_of(SIGSTOP)))

static const char CANNOT_READ[] =
    "Many stacks are cut short, because the program's memory can't be read safely. It is under a "
    "seccomp filter, and it sets its handler for SIGSEGV or SIGBUS where we can't see that: in "
    "assembly, in a library opened with RTLD_DEEPBIND, or through one that follows ours in "
    "LD_PRELOAD, such as libjsig.";

// From each load to the code that handles its failure: see arch_load.
struct recovery {
    int32_t load, failure; // each from its own address
};
extern const struct recovery __start_recoveries[] __attribute__((visibility("hidden")));
extern const struct recovery __stop_recoveries[] __attribute__((visibility("hidden")));

static signal_handler *recoverer;
_Atomic bool peek_must_always_open;

// How this thread's open peeks read.
static THREAD_LOCAL enum { CLOSED, BY_LOADS, BY_KERNEL, NOT_AT_ALL } way;

// SIGSEGV or SIGBUS, if sent to this thread while it had a peek open, and who sent it.
static const int faults[] = {SIGSEGV, SIGBUS};
static THREAD_LOCAL volatile bool is_postponed[COUNT_OF(faults)];
static siginfo_t postponed[COUNT_OF(faults)];

static bool is_recovered(int number) {
    struct signal_kernel_action action = {0};
    KERNEL(rt_sigaction, number, NULL, &action, sizeof action.mask);
    return recoverer && action.handler == (void *)recoverer;
}

// A seccomp filter may kill for process_vm_readv, so under one the kernel is not asked to copy.
static int choose_way(void) {
    struct local_outside inside;
    bool has_entered = gate_enter(GATE_SPAWN, &inside);
    if (likely(has_entered && is_recovered(SIGSEGV) && is_recovered(SIGBUS)))
        return BY_LOADS;
    if (has_entered) {
        gate_leave(GATE_SPAWN, inside);
        peek_must_always_open |= recoverer != NULL;
    }
    if (KERNEL(prctl, PR_GET_SECCOMP) == 0)
        return BY_KERNEL;
    if (has_entered)
        caveats_add(CAVEAT_EVERY_PROFILE, CANNOT_READ);
    return NOT_AT_ALL;
}

void peek_open(struct peek *peek) {
    if (peek->is_open)
        return;
    peek->is_open = true;
    peek->is_outermost = way == CLOSED;
    if (peek->is_outermost) {
        peek->outside.mask = change_real_mask(SIG_SETMASK, OPEN_MASK);
        peek->outside.in_shim = local.in_shim;
        local.in_shim = true;
        way = choose_way();
    }
    peek->floor = LOWEST;
    peek->span = way == BY_LOADS ? SPAN : 0;
}

void peek_close(struct peek *peek) {
    bool was_outermost = peek->is_open && peek->is_outermost;
    peek->is_open = false;
    peek->span = 0;
    if (!was_outermost)
        return;
    if (way == BY_LOADS)
        gate_leave(GATE_SPAWN, (struct local_outside){.in_shim = true});
    way = CLOSED;
    local.in_shim = peek->outside.in_shim;
    change_real_mask(SIG_SETMASK, peek->outside.mask);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (unlikely(is_postponed[i])) {
            is_postponed[i] = false;
            signal_send_again(faults[i], &postponed[i]);
        }
    }
}

// This names the thread, since the call fails for a process whose main thread has ended.
static bool kernel_copies(uintptr_t address, void *bytes, size_t size) {
    struct iovec to = {bytes, size}, from = {(void *)address, size};
    long id = way == BY_KERNEL ? KERNEL(gettid) : 0;
    return id && KERNEL(process_vm_readv, id, &to, 1, &from, 1, 0) == (long)size;
}

static bool load(uintptr_t address, char *bytes, size_t size) {
    bool has_failed = false;
    size_t done = 0;
    for (uint64_t word; size - done >= sizeof word && !has_failed; done += sizeof word) {
        word = arch_load(address + done, sizeof word, &has_failed);
        memcpy(bytes + done, &word, sizeof word);
    }
    for (; done < size && !has_failed; done++)
        bytes[done] = (char)arch_load(address + done, 1, &has_failed);
    return !has_failed;
}

bool peek_copy(uintptr_t address, void *bytes, size_t size) {
    if (address - LOWEST >= SPAN)
        return false;
    struct peek peek = {0};
    peek_open(&peek);
    bool is_copied =
        way == BY_LOADS ? load(address, bytes, size) : kernel_copies(address, bytes, size);
    peek_close(&peek);
    return is_copied;
}

uint64_t peek_slowly(struct peek *peek, uintptr_t address, size_t size) {
    uint64_t number = 0;
    if ((!peek->is_guessing || argument_is_readable((const void *)address, size)) &&
        peek_copy(address, &number, size))
        return number;
    peek->has_failed = true;
    return 0;
}

bool peek_equals(uintptr_t address, const void *bytes, size_t size) {
    struct peek peek = {0};
    peek_open(&peek);
    bool is_equal = true;
    for (size_t done = 0, part; is_equal && done < size; done += part) {
        char copy[64];
        part = size - done < sizeof copy ? size - done : sizeof copy;
        is_equal = peek_copy(address + done, copy, part) &&
                   memcmp(copy, (const char *)bytes + done, part) == 0;
    }
    peek_close(&peek);
    return is_equal;
}

size_t peek_string_size(uintptr_t address, size_t limit) {
    struct peek peek = {0};
    struct peek_bytes bytes = {address, address + limit};
    int byte;
    peek_open(&peek);
    while ((byte = peek_next(&peek, &bytes)) > 0)
        ;
    peek_close(&peek);
    return byte == 0 && !peek.has_failed ? bytes.at - address : 0;
}

struct stack_call {
    void (*function)(void *);
    void *argument;
};

// A signal that came while we are off the signal stack, and that is enabled, would overwrite the
// frames on it. An open peek lets two signals in, and anyone may send those.
static void shut_out_sent_faults(bool shuts) {
    if (way != CLOSED)
        change_real_mask(SIG_SETMASK, shuts ? UINT64_MAX : OPEN_MASK);
}

// The kernel refuses to disable a signal stack that we are still on. That does no harm: a fault's
// frame then goes below ours.
static void call_without_signal_stack(void *argument) {
    const struct stack_call *call = argument;
    stack_t old = {0};
    bool was_on = KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, &old) == 0 && old.ss_size;
    shut_out_sent_faults(false);
    call->function(call->argument);
    shut_out_sent_faults(true);
    if (was_on)
        KERNEL(sigaltstack, &old, NULL);
}

// A signal stack of the host's may be an array on the thread's own stack.
static bool may_be_on_signal_stack(void) {
    const struct thread *thread = local.thread;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return !thread || thread->host_stack.ss_size || here < thread->stack.low ||
           here >= thread->stack.high;
}

void peek_call_on_stack(void *argument, void (*function)(void *), void *top) {
    if (!may_be_on_signal_stack())
        return arch_call_on_stack(argument, function, top);
    shut_out_sent_faults(true);
    arch_call_on_stack(&(struct stack_call){function, argument}, call_without_signal_stack, top);
    shut_out_sent_faults(false);
}

void peek_start(signal_handler *handler) {
    recoverer = handler;
}

static bool recover(ucontext_t *context) {
    uintptr_t *ip = arch_register_in(context, ARCH_DWARF_IP);
    for (const struct recovery *entry = __start_recoveries; entry < __stop_recoveries; entry++) {
        if ((uintptr_t)&entry->load + (uintptr_t)(intptr_t)entry->load == *ip) {
            *ip = (uintptr_t)&entry->failure + (uintptr_t)(intptr_t)entry->failure;
            return true;
        }
    }
    return false;
}

bool peek_takes_signal(int number, const siginfo_t *information, ucontext_t *context) {
    if (information->si_code > 0)
        return recover(context);
    // The mask is wider while the other of the two signals is being handled.
    if (way == CLOSED && bits_of(&context->uc_sigmask) != OPEN_MASK)
        return false;
    postponed[number == SIGBUS] = *information;
    is_postponed[number == SIGBUS] = true;
    return true;
}
