#include "shim/profiles/cpu/short_threads.h"

#include "shim/process/gate.h"

#include <sys/prctl.h>

// Start routines past this many share the last account that they try.
enum { ACCOUNTS = 128 };

// Each is a clock of its own, which runs as time is paid in.
static struct account {
    _Atomic uintptr_t routine;
    _Atomic int64_t deposited, withdrawn;
    _Atomic uint64_t name[2];
} accounts[ACCOUNTS];

static struct account *account_of(const struct thread *thread) {
    uintptr_t routine = (uintptr_t)thread->routine;
    struct account *account = NULL;
    for (size_t step = 0; step < ACCOUNTS; step++) {
        account = &accounts[(hash_word(0, routine) + step) % ACCOUNTS];
        uintptr_t owner = 0;
        if (atomic_compare_exchange_strong(&account->routine, &owner, routine) || owner == routine)
            break;
    }
    return account;
}

static struct cpu_stretch withdraw(struct account *account) {
    int64_t from = account->withdrawn, to;
    do
        to = account->deposited;
    while (!atomic_compare_exchange_weak(&account->withdrawn, &from, to));
    return (struct cpu_stretch){from, to};
}

void short_threads_deposit(const struct thread *thread, struct cpu_stretch stretch) {
    struct account *account = account_of(thread);
    uint64_t name[2] = {0};
    KERNEL(prctl, PR_GET_NAME, name);
    account->name[0] = name[0];
    account->name[1] = name[1];
    account->deposited += stretch.to - stretch.from;
}

struct cpu_stretch short_threads_withdraw(const struct thread *thread) {
    return withdraw(account_of(thread));
}

void short_threads_empty(void) {
    for (struct account *account = accounts; account < accounts + ACCOUNTS; account++) {
        if (account->withdrawn == account->deposited)
            continue;
        stack_id stack = short_threads_unsampled_stack(account->routine);
        cpu_charge(withdraw(account), (uint64_t[]){account->name[0], account->name[1]}, stack);
        stacks_release(stack);
    }
}

stack_id short_threads_unsampled_stack(uintptr_t routine) {
    struct local_outside outside;
    const struct module *module = NULL;
    if (routine && gate_enter(GATE_UNLOAD, &outside)) {
        module = modules_find(routine);
        gate_leave(GATE_UNLOAD, outside);
    }
    frame frames[] = {FRAME_NOT_SAMPLED, frame_in(module, routine)};
    // A library that can be unloaded may not be the one that the routine was in.
    return stacks_intern(frames, module && module->is_permanent ? 2 : 1);
}

void short_threads_after_fork(void) {
    for (struct account *account = accounts; account < accounts + ACCOUNTS; account++)
        if (account->withdrawn != account->deposited)
            account->withdrawn = account->deposited;
}
