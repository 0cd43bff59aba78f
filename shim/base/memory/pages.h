// Zeroed memory straight from the kernel: the source of all that we use.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>
#include <stdint.h>

// Whether a forked child gets a copy.
enum pages_heritage { PAGES_INHERITED, PAGES_NOT_INHERITED };

// NULL if the kernel has none, or if it does not fit our quota.
SIGNAL_SAFE void *pages_map(size_t size, enum pages_heritage heritage);

// Returns `*pages`, which it first sets to a new mapping if it is NULL. Threads may race to do so.
SIGNAL_SAFE void *pages_map_once(_Atomic(void *) *pages, size_t size, enum pages_heritage heritage);

// As pages_map, with the lowest page made a guard, so that a stack there can't overflow unseen.
SIGNAL_SAFE void *pages_map_stack(size_t size, enum pages_heritage heritage);

// Keeps the contents, and may move them. On failure gives NULL and leaves `pages` as it was.
SIGNAL_SAFE void *pages_grow(void *pages, size_t old_size, size_t new_size);

SIGNAL_SAFE void pages_unmap(void *pages, size_t size);

// Gives back the whole pages inside the range, which then read as zeros. The range stays mapped,
// and bytes that share a page with something outside it are left alone. Keeps errno.
SIGNAL_SAFE void pages_discard(void *start, size_t size);

SIGNAL_SAFE size_t pages_size(void);

// Calls `visit` for each range that we have mapped, and returns how many more did not fit the list.
typedef void pages_visitor(uintptr_t start, size_t size, void *context);
SIGNAL_SAFE size_t pages_each(pages_visitor *visit, void *context);

// From now on, new pages are kept out of the host's mlockall.
SIGNAL_SAFE void pages_avoid_locking(void);

// Forgets the ranges that the child did not inherit.
HOOK_SAFE void pages_after_fork(void);

// For tests: after `successes` more requests, every one fails. A negative number ends that.
SIGNAL_SAFE void pages_fail_after(long successes);
