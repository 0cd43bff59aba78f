// Macros for hooks. A hook calls the function that it hides, and leaves any other work to the
// folder that it belongs to.
#pragma once

#include "shim/base/real.h"
#include "shim/profiles/stalls/loops.h"
#include "shim/profiles/waits/wait.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and parameter lists.

// Begins the definition of an export, in which REAL(name) is the function that it hides. It is
// declared here too, since an older libc's headers may not have it.
#define HOOK_IN(family, type, name, parameters)                                                    \
    EXPORT type name parameters;                                                                   \
    REAL_FUNCTION(name, family, NULL);                                                             \
    EXPORT type name parameters

#define HOOK(type, name, parameters) HOOK_IN(REAL_LIBC, type, name, parameters)

// The body of a function that makes the real call as a wait. `acquired` may use `result`.
#define WAIT_IN(name, arguments, kind, object, timed, acquired)                                    \
    {                                                                                              \
        enum wait_kind kind_now = kind;                                                            \
        bool has_limit = timed, may_park = wait_is_for_work(kind_now, has_limit);                  \
        struct wait wait;                                                                          \
        if (may_park && loops_is_shared())                                                         \
            loops_end_turn();                                                                      \
        wait_begin_as(&wait, kind_now, (uintptr_t)(object), (const void *)REAL(name), has_limit);  \
        __auto_type result = REAL_AT_HAND(name) arguments;                                         \
        wait_end_as(&wait, kind_now, acquired);                                                    \
        if (may_park && loops_is_shared())                                                         \
            loops_begin_turn();                                                                    \
        return result;                                                                             \
    }

// A whole hook, for a call that is always a wait.
#define WAIT_HOOK(kind, object, type, name, parameters, arguments)                                 \
    HOOK(type, name, parameters) WAIT_IN(name, arguments, kind, object, true, true)

// A whole hook that jumps to the real function, unless `is_slow`. That must be true until the real
// function has been looked up. The macro ends by beginning the slow path's definition.
#define JUMP_HOOK(family, type, name, parameters, arguments, is_slow)                              \
    static type slow_##name parameters;                                                            \
    HOT HOOK_IN(family, type, name, parameters) {                                                  \
        if (is_slow)                                                                               \
            return slow_##name arguments;                                                          \
        return REAL_AT_HAND(name) arguments;                                                       \
    }                                                                                              \
    static __attribute__((noinline)) type slow_##name parameters

// A JUMP_HOOK that itself tests whether the real function has been looked up.
#define FAST_HOOK(family, type, name, parameters, arguments, needs_us)                             \
    JUMP_HOOK(family, type, name, parameters, arguments,                                           \
              unlikely(!REAL_AT_HAND(name) || (needs_us)))

// NOLINTEND(bugprone-macro-parentheses)
