#include "shim/process/signals/fault_mask.h"

#include "shim/base/local.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"

// `hidden` are the faults that we keep unblocked. `witnesses` are two signals that a host blocks
// only when it blocks everything. local.hides_faults goes stale when siglongjmp or a handler's
// return restores an earlier mask, so it counts only while the witnesses are really blocked.
static uint64_t hidden, witnesses;
static _Atomic bool is_ambiguous;

static bool blocks_all(uint64_t mask) {
    return hidden && !is_ambiguous && (mask & (hidden | witnesses)) == (hidden | witnesses);
}

static bool is_hiding(uint64_t real) {
    return local.hides_faults && (real & (hidden | witnesses)) == witnesses;
}

// If the host itself blocks the witnesses and no fault, we could mistake that mask for one of ours,
// and let a fault kill that it wants to handle. So from then on we hide no more.
static void note_ambiguity(uint64_t hosts_mask) {
    if (hidden && (hosts_mask & (hidden | witnesses)) == witnesses)
        is_ambiguous = true;
}

void fault_mask_start(uint64_t faults) {
    hidden = faults;
    witnesses = bit_of(SIGSYS) | bit_of(signal_sampling == SIGPWR ? SIGSTKFLT : SIGPWR);
    fault_mask_adopt(change_real_mask(SIG_BLOCK, 0));
}

int fault_mask_change(signal_mask_changer *change, int how, const sigset_t *set, sigset_t *old) {
    uint64_t given = set ? bits_of(set) : 0;
    peek_note_mask(how == SIG_UNBLOCK ? 0 : given);
    if (likely(!local.hides_faults && !(given & (hidden | witnesses))))
        return change(how, set, old);
    sigset_t mask = {0};
    int error = old ? change(SIG_BLOCK, NULL, old) : 0;
    if (error)
        return error;
    change(SIG_BLOCK, NULL, &mask);
    uint64_t before = bits_of(&mask) | (is_hiding(bits_of(&mask)) ? hidden : 0);
    if (set) {
        uint64_t wanted = mask_after(how, before, given);
        note_ambiguity(wanted);
        // A child of vfork must not change the flag, which is its parent's.
        bool owns_flag = self_may_change_state();
        bool hides = blocks_all(wanted) && owns_flag && self_is_active();
        local.hides_faults |= hides;
        set_bits(&mask, hides ? wanted & ~hidden : wanted);
        change(SIG_SETMASK, &mask, NULL);
        if (owns_flag)
            local.hides_faults = hides;
    }
    if (old)
        set_bits(old, before);
    return 0;
}

void fault_mask_adopt(uint64_t real) {
    peek_note_mask(real);
    if (!local.hides_faults)
        note_ambiguity(real);
    if (blocks_all(real) && self_may_change_state()) {
        local.hides_faults = true;
        change_real_mask(SIG_UNBLOCK, hidden);
    }
}

void fault_mask_make_real(uint64_t real) {
    if (is_hiding(real))
        change_real_mask(SIG_BLOCK, hidden);
}

bool fault_mask_hides(int number, const ucontext_t *context) {
    return (hidden & bit_of(number)) && is_hiding(bits_of(&context->uc_sigmask));
}

void fault_mask_hold(int number, siginfo_t *information, void *context) {
    sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;
    set_bits(mask, bits_of(mask) | hidden);
    change_real_mask(SIG_BLOCK, hidden);
    signal_send_again(number, information);
}
