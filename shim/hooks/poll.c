// Calls that wait for any of some descriptors. Each leaves a note, and is where an event loop's
// turn ends and the next begins.
#include "shim/hooks/hook.h"
#include "shim/process/signals/signal.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

typedef const struct timespec *duration;
typedef const sigset_t *signals;

// The host may pass a bad pointer on purpose, so before the call we read only its own stack.
static ALWAYS_INLINE bool is_on_stack(const void *address, size_t size) {
    const struct thread *thread = local.thread;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), at = (uintptr_t)address;
    return thread && here >= thread->stack.low && at > here && at < thread->stack.high &&
           size <= thread->stack.high - at;
}

static ALWAYS_INLINE bool is_zero(duration limit) {
    return is_on_stack(limit, sizeof *limit) && !limit->tv_sec && !limit->tv_nsec;
}

// With no descriptor, the call is only a sleep.
static ALWAYS_INLINE struct loops_call call_of(size_t count, int file, bool is_instant) {
    return (struct loops_call){.file = count <= LOOPS_FEW_FILES ? file : -1,
                               .kind = count > 1 ? LOOPS_SOME_FILES
                                       : count   ? LOOPS_ONE_FILE
                                                 : LOOPS_NO_POLL,
                               .is_instant = is_instant};
}

static ALWAYS_INLINE struct loops_call call_of_list(const struct pollfd *files, nfds_t count,
                                                    bool is_instant) {
    return call_of(count, count && is_on_stack(files, sizeof *files) ? files->fd : -1, is_instant);
}

// A set that we may not read is taken to have several descriptors.
static ALWAYS_INLINE struct loops_call call_of_sets(int limit, const fd_set *in, const fd_set *out,
                                                    bool is_instant) {
    size_t words = limit > 0 ? ((size_t)limit + 63) / 64 : 0, count = 0;
    const fd_set *sets[] = {in, out};
    for (size_t i = 0; i < 2; i++) {
        if (sets[i] && words && !is_on_stack(sets[i], words * sizeof(uint64_t)))
            return call_of(SIZE_MAX, -1, is_instant);
        for (size_t word = 0; sets[i] && word < words && count <= LOOPS_FEW_FILES; word++)
            count += (size_t)__builtin_popcountl(((const unsigned long *)sets[i])[word]);
    }
    return call_of(count, limit - 1, is_instant);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// A poll that is to return at once is no wait. `list` is a list of descriptors or NULL, and can be
// read once the kernel has. Some versions of glibc declare it write-only, which the compiler is
// made to forget.
#define POLL(described, list, length, masked, name, parameters, arguments)                         \
    HOOK(int, name, parameters) {                                                                  \
        const struct pollfd *listed = list;                                                        \
        __asm__("" : "+r"(listed));                                                                \
        struct loops_call call = described;                                                        \
        call.caller = (uintptr_t)__builtin_return_address(0);                                      \
        call.sp = (uintptr_t)__builtin_frame_address(0);                                           \
        struct loops_site *site = loops_before_poll(&call);                                        \
        int result;                                                                                \
        masked(name, arguments, (length) == 1 ? listed : NULL);                                    \
        if (site)                                                                                  \
            loops_after_poll(site,                                                                 \
                             listed &&result >= 0 && (length) <= LOOPS_FEW_FILES ? listed->fd      \
                                                                                 : call.file,      \
                             result == 0);                                                         \
        return result;                                                                             \
    }

#define AS_WAIT(name, arguments, object)                                                           \
    do {                                                                                           \
        struct wait wait;                                                                          \
        wait_begin(&wait, WAIT_POLL, (uintptr_t)(object), (const void *)REAL(name));               \
        result = REAL_AT_HAND(name) arguments;                                                     \
        wait_end(&wait, true);                                                                     \
    } while (0)

#define PLAIN(name, arguments, object)                                                             \
    if (call.is_instant && !self.has_slow_waits)                                                   \
        result = REAL(name) arguments;                                                             \
    else                                                                                           \
        AS_WAIT(name, arguments, object)

#define MASKED(name, arguments, object)                                                            \
    if (mask) {                                                                                    \
        sigset_t copy;                                                                             \
        struct signal_mask_wait masked_call =                                                      \
            signal_mask_before_wait(mask = signal_mask_for_wait(mask, &copy));                     \
        AS_WAIT(name, arguments, object);                                                          \
        signal_mask_after_wait(masked_call, result);                                               \
    } else                                                                                         \
        PLAIN(name, arguments, object)

#define LIST(instant, ...) POLL(call_of_list(listed, count, instant), files, count, __VA_ARGS__)
#define SETS(instant, ...) POLL(call_of_sets(count, in, out, instant), NULL, 0, __VA_ARGS__)
#define EPOLL(instant, ...)                                                                        \
    POLL(((struct loops_call){.file = file, .kind = LOOPS_EPOLL, .is_instant = instant}), NULL, 0, \
         __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
LIST(limit == 0, PLAIN, poll, (struct pollfd *files, nfds_t count, int limit), (files, count, limit))
LIST(limit == 0, PLAIN, __poll_chk,
     (struct pollfd *files, nfds_t count, int limit, size_t capacity),
     (files, count, limit, capacity))
LIST(is_zero(limit), MASKED, ppoll,
     (struct pollfd *files, nfds_t count, duration limit, signals mask), (files, count, limit, mask))
LIST(is_zero(limit), MASKED, __ppoll_chk,
     (struct pollfd *files, nfds_t count, duration limit, signals mask, size_t capacity),
     (files, count, limit, mask, capacity))

SETS(is_on_stack(limit, sizeof *limit) && !limit->tv_sec && !limit->tv_usec, PLAIN, select,
     (int count, fd_set *in, fd_set *out, fd_set *other, struct timeval *limit),
     (count, in, out, other, limit))
SETS(is_zero(limit), MASKED, pselect,
     (int count, fd_set *in, fd_set *out, fd_set *other, duration limit, signals mask),
     (count, in, out, other, limit, mask))

EPOLL(limit == 0, PLAIN, epoll_wait, (int file, struct epoll_event *events, int most, int limit),
      (file, events, most, limit))
EPOLL(limit == 0, MASKED, epoll_pwait,
      (int file, struct epoll_event *events, int most, int limit, signals mask),
      (file, events, most, limit, mask))
EPOLL(is_zero(limit), MASKED, epoll_pwait2,
      (int file, struct epoll_event *events, int most, duration limit, signals mask),
      (file, events, most, limit, mask))
