// Reads a runtime's memory, through pointers that may be stale or wrong.
//
// Nothing is touched until the kernel has said that its page can be read. A read that fails gives
// zeros and sets `has_failed`, so a caller may check once, after many.
#pragma once

#include "shim/base/probe.h"

#include <stdatomic.h>

enum { PEEK_PAGE = 4096, PEEK_KNOWN_PAGES = 4096 };

enum peek_mode {
    // The runtime called into us, so its pointers are sound. A page that an earlier walk checked is
    // trusted until the host next unmaps something.
    PEEK_CALLED,
    // A signal caught it at any instruction, so this walk checks each page itself.
    PEEK_INTERRUPTED,
    // It is another thread's, and may go at any moment, so the kernel copies each page.
    PEEK_COPYING,
};

struct peek {
    _Atomic uintptr_t *known; // pages that passed, each XOR the tag that it passed under
    uintptr_t tag;
    const struct probe *copier; // for PEEK_COPYING
    bool has_failed;
};

// For PEEK_COPYING, which only the server thread may use, `copier` is from probe_copying.
SIGNAL_SAFE struct peek peek_start(enum peek_mode mode, const struct probe *copier);

SIGNAL_SAFE void peek_forget(void);

// Makes a call for the host. If it `may_unmap` or protect memory, pages are checked afresh after it
// has begun, and again after it has ended.
#define PEEK_AROUND(may_unmap, call)                                                               \
    ({                                                                                             \
        if (may_unmap)                                                                             \
            peek_forget();                                                                         \
        __auto_type call_result = (call);                                                          \
        if (may_unmap)                                                                             \
            peek_forget();                                                                         \
        call_result;                                                                               \
    })

SIGNAL_SAFE const uint8_t *peek_slowly(struct peek *peek, uintptr_t address);

// The bytes from `address` to the end of its page. They are good until the next read.
SIGNAL_SAFE static ALWAYS_INLINE const uint8_t *peek_at(struct peek *peek, uintptr_t address) {
    uintptr_t page = address / PEEK_PAGE;
    uintptr_t known =
        atomic_load_explicit(&peek->known[page % PEEK_KNOWN_PAGES], memory_order_relaxed);
    return likely((known ^ peek->tag) == page) ? (const uint8_t *)address
                                               : peek_slowly(peek, address);
}

// How many of `size` bytes peek_at gives.
SIGNAL_SAFE static inline size_t peek_span(uintptr_t address, size_t size) {
    size_t room = PEEK_PAGE - address % PEEK_PAGE;
    return size < room ? size : room;
}

// An address that is not aligned is garbage anyway, and is rounded down to stay within its page.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PEEK(type, peek, address)                                                                  \
    (*(const volatile type *)(const void *)peek_at(peek, (address) & -sizeof(type)))
// NOLINTEND(bugprone-macro-parentheses)

SIGNAL_SAFE static ALWAYS_INLINE uintptr_t peek_word(struct peek *peek, uintptr_t address) {
    return PEEK(uintptr_t, peek, address);
}

// Reads a range a byte at a time, with no other read in between. Start it with the first two.
struct peek_bytes {
    uintptr_t at, end;          // of the part whose pages have not been reached
    const uint8_t *next, *last; // of the part in this page
};

SIGNAL_SAFE static inline bool peek_has_more(const struct peek_bytes *bytes) {
    return bytes->next != bytes->last || bytes->at < bytes->end;
}

// The next byte, or -1 at the end.
SIGNAL_SAFE static ALWAYS_INLINE int peek_next(struct peek *peek, struct peek_bytes *bytes) {
    if (unlikely(bytes->next == bytes->last)) {
        if (bytes->at >= bytes->end)
            return -1;
        size_t size = peek_span(bytes->at, bytes->end - bytes->at);
        bytes->next = peek_at(peek, bytes->at);
        bytes->last = bytes->next + size;
        bytes->at = peek->has_failed ? bytes->end : bytes->at + size;
    }
    return *bytes->next++;
}
