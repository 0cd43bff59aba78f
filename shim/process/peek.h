// The one way to read memory that is not ours. It can't crash, whatever other threads unmap.
//
// A read is a plain load, whose address is listed in a table. If it faults, our handler for SIGSEGV
// and SIGBUS (process/signals/fatal_signals.h) finds it there and resumes after it, and the host
// sees nothing. A read that fails gives 0 and sets `has_failed`, so a caller may check once, after
// many.
//
// That needs both signals to be unblocked, and the handler to be installed. Opening a peek unblocks
// them and checks the handler, in four system calls. If the host has replaced the handler
// where we can't see it, the kernel makes each copy instead.
#pragma once

#include "shim/base/arch.h"
#include "shim/base/local.h"
#include "shim/process/signals/signal_bits.h"

#include <signal.h>
#include <stddef.h>

// Start it as zeros. Until it is opened, each read opens and closes a peek of its own.
struct peek {
    uintptr_t floor, span; // the addresses that need only a load
    bool has_failed;
    bool is_open, is_outermost, is_guessing;
    struct local_outside outside;
};

// While a peek is open, other signals are blocked and local.in_shim is set, and a task must not
// yield. Peeks nest with each other and with local_enter, and only the outermost costs anything.
// Opening an open peek does nothing, and so does closing a closed one.
SIGNAL_SAFE void peek_open(struct peek *peek);
SIGNAL_SAFE void peek_close(struct peek *peek);

// Set for good once either signal may be blocked on a thread of the host's, or the handler has been
// found replaced.
extern _Atomic bool peek_must_always_open __attribute__((visibility("hidden")));

// Prepares for reading the calling thread's own frames, between `sp` and `high`, which is all that
// most stacks need. Unless peek_must_always_open is set, that saves the system calls of opening.
SIGNAL_SAFE static inline void peek_begin_in_own_frames(struct peek *peek, uintptr_t sp,
                                                        uintptr_t high) {
    if (unlikely(peek_must_always_open || local.in_shim))
        return peek_open(peek);
    peek->floor = sp;
    peek->span = high - sizeof sp - sp;
}

// Call it for each mask that a thread or a handler of the host's is given.
SIGNAL_SAFE static inline void peek_note_mask(uint64_t blocked) {
    if (unlikely(blocked & SIGNAL_BAD_ADDRESS) && !peek_must_always_open)
        peek_must_always_open = true;
}

// Around reads that are expected to fail, as in a search for a field. Each is checked first, in a
// system call, since a debugger would stop at its fault. The second takes what the first returned.
SIGNAL_SAFE static inline uintptr_t peek_begin_guessing(struct peek *peek) {
    uintptr_t span = peek->span;
    peek->span = 0;
    peek->is_guessing = true;
    return span;
}

SIGNAL_SAFE static inline void peek_end_guessing(struct peek *peek, uintptr_t span) {
    peek->span = span;
    peek->is_guessing = false;
}

SIGNAL_SAFE uint64_t peek_slowly(struct peek *peek, uintptr_t address, size_t size);

// `size` is 1, 2, 4 or 8. The address need not be aligned.
SIGNAL_SAFE static ALWAYS_INLINE uint64_t peek_number(struct peek *peek, uintptr_t address,
                                                      size_t size) {
    return likely(address - peek->floor < peek->span) ? arch_load(address, size, &peek->has_failed)
                                                      : peek_slowly(peek, address, size);
}

#define PEEK(type, peek, address) ((type)peek_number(peek, address, sizeof(type)))

SIGNAL_SAFE static ALWAYS_INLINE uintptr_t peek_word(struct peek *peek, uintptr_t address) {
    return PEEK(uintptr_t, peek, address);
}

// A range, read a byte at a time.
struct peek_bytes {
    uintptr_t at, end;
};

// The next byte, or -1 at the end and after a failure.
SIGNAL_SAFE static ALWAYS_INLINE int peek_next(struct peek *peek, struct peek_bytes *bytes) {
    return bytes->at < bytes->end && !peek->has_failed ? PEEK(uint8_t, peek, bytes->at++) : -1;
}

// These three use a peek of their own, and give false if they can't read.
SIGNAL_SAFE bool peek_copy(uintptr_t address, void *bytes, size_t size);
SIGNAL_SAFE bool peek_equals(uintptr_t address, const void *bytes, size_t size);
// The size of a string with its NUL, or 0 if that is over `limit`.
SIGNAL_SAFE size_t peek_string_size(uintptr_t address, size_t limit);

// As arch_call_on_stack, for a function that may peek. If we may be leaving the signal stack, that
// is off meanwhile: the kernel would put a fault's frame on top of those that are still in use.
SIGNAL_SAFE void peek_call_on_stack(void *argument, void (*function)(void *), void *top);

// Tells peeks which handler recovers their faults, once it is installed.
HOOK_SAFE void peek_start(signal_handler *handler);

// True if a SIGSEGV or SIGBUS needs nothing more: it is a fault in a peek, which `context` now
// resumes after, or it was sent while a peek is open, and will be sent again when that closes.
SIGNAL_SAFE bool peek_takes_signal(int number, const siginfo_t *information, ucontext_t *context);
