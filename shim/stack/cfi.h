// Our only use of libunwind: interpreting the .eh_frame entry of one address.
//
// It is linked in, hidden, and driven through its remote interface, so it finds modules and reads
// memory only through us: it takes no loader lock, opens no descriptor and keeps no cache.
#pragma once

#include "shim/base/arch.h"
#include "shim/process/modules.h"
#include "shim/stack/rules.h"

HOOK_SAFE void cfi_load(void);

// The rule at `address`, less its module and RULE_MAY_UNLOAD. RULE_UNKNOWN if that can't be worked
// out just now.
SIGNAL_SAFE union rule cfi_learn(const struct module *module, uintptr_t address);

// Steps to the caller with real registers. `context` is where a ucontext_t has the rest of them, or
// 0.
SIGNAL_SAFE bool cfi_step(const struct module *module, uintptr_t address,
                          struct registers *registers, uintptr_t context);

struct cfi_extent {
    uintptr_t start, end;
};

// The function that holds `address`, or zeros.
SIGNAL_SAFE struct cfi_extent cfi_function_at(const struct module *module, uintptr_t address);
