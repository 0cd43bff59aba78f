// The three contexts that our code runs in, and the attributes that go with them.
//
// Calls go only toward the stricter context; docs/architecture.md says what each may do. In all of
// them: keep errno, never exit or abort, and when a table is full, drop, count and show the count.
#pragma once

#define SIGNAL_SAFE // inside a signal handler, whatever it interrupted
#define HOOK_SAFE   // on a host thread, perhaps under one of the host's locks
#define SERVER_ONLY // in a task on the server thread, where it may yield to other tasks

// For a function that finds out at run time which context it is in, and calls only what that
// allows. scripts/check_contexts.py checks the calls of all others.
#define CHECKS_ITS_CONTEXT

// A variable that only the server thread changes. It has no initializer: a forked child, which has
// neither that thread nor its memory, starts again with all of these zeroed.
#define SERVER_STATE __attribute__((section("server_state")))

// A large table, of which a process may touch little. The linker sorts by alignment, so this keeps
// such tables from coming between the small variables, which then share a few pages.
#define SPARSE __attribute__((aligned(128)))

// Reached without a call into the loader, which may allocate. It has no initializer: the server
// thread's copy starts as zeros.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define EXPORT __attribute__((visibility("default")))
// A fast path of a few instructions, kept within one cache line.
#define HOT __attribute__((hot, aligned(64)))
// A function whose callees work only for us. A sample inside them is charged to FRAME_SHIM.
#define OWN_WORK __attribute__((noinline, section("own_work")))
// A function that lets in a tick that fell during a call of the host's. It is not charged to us.
#define ENDS_HOSTS_WORK __attribute__((noinline, section("hosts_work")))
#define COLD __attribute__((noinline, cold))
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define KIB (1024UL)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
