// Calls that wait for time, for one descriptor or for a child. Each leaves a note, for thread dumps
// and traces, except that reads and writes mostly need not.
#include "shim/base/libc.h"
#include "shim/hooks/hook.h"
#include "shim/profiles/waits/fast_io.h"

#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// musl has these only as other names for the plain calls.
#undef pread64
#undef pwrite64
#undef sendfile64

typedef const struct timespec *duration;
typedef struct sockaddr *peer;

#define SLEEP(...) WAIT_HOOK(WAIT_SLEEP, 0, __VA_ARGS__)
#define SYNC(name) WAIT_HOOK(WAIT_OTHER, file + 1L, int, name, (int file), (file))
#define NETWORK(...) IO(WAIT_NETWORK, false, __VA_ARGS__)
#define ACCEPT(...) IO(WAIT_NETWORK, true, IN, int, __VA_ARGS__)
#define TRANSFER(direction, ...) IO(WAIT_DESCRIPTOR, false, direction, ssize_t, __VA_ARGS__)
#define OTHER(...) WAIT_HOOK(WAIT_OTHER, 0, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SECOND_OF(first, second, ...) second
// Where libc gives the kernel a copy of an argument, /proc can't confirm the call.
#define IS_COPIED(argument)                                                                        \
    _Generic(argument, struct msghdr *: LIBC_COPIES_MESSAGES, const struct msghdr *: LIBC_COPIES_MESSAGES, default: false)
#define IO(kind, accepts, direction, type, name, parameters, arguments)                            \
    static type slow_##name parameters;                                                            \
    HOT HOOK(type, name, parameters) {                                                             \
        if (IS_COPIED(SECOND_OF arguments) || !fast_io_is_allowed() ||                             \
            unlikely(!REAL_AT_HAND(name)) || (accepts && loops_polls_few_files()))                 \
            return slow_##name arguments;                                                          \
        fast_io_begin(THREAD_IO_##direction, kind, (const void *)REAL_AT_HAND(name), file,         \
                      (uintptr_t)SECOND_OF arguments);                                             \
        return REAL_AT_HAND(name) arguments;                                                       \
    }                                                                                              \
    static __attribute__((noinline)) type slow_##name parameters {                                 \
        if (accepts && loops_polls_few_files())                                                    \
            loops_next_turn();                                                                     \
        fast_io_count_slow_call();                                                                 \
        WAIT_IN(name, arguments, kind, file, true, true)                                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
SLEEP(unsigned, sleep, (unsigned seconds), (seconds))
SLEEP(int, usleep, (useconds_t microseconds), (microseconds))
SLEEP(int, nanosleep, (duration time, struct timespec *left), (time, left))
SLEEP(int, thrd_sleep, (duration time, struct timespec *left), (time, left))
SLEEP(int, clock_nanosleep, (clockid_t clock, int flags, duration time, struct timespec *left),
      (clock, flags, time, left))
SLEEP(int, pause, (void), ())

ACCEPT(accept, (int file, peer from, socklen_t *size), (file, from, size))
ACCEPT(accept4, (int file, peer from, socklen_t *size, int flags), (file, from, size, flags))
NETWORK(OUT, int, connect, (int file, const struct sockaddr *to, socklen_t size), (file, to, size))
NETWORK(IN, ssize_t, recv, (int file, void *bytes, size_t size, int flags),
        (file, bytes, size, flags))
NETWORK(IN, ssize_t, __recv_chk, (int file, void *bytes, size_t size, size_t capacity, int flags),
        (file, bytes, size, capacity, flags))
NETWORK(IN, ssize_t, recvfrom,
        (int file, void *bytes, size_t size, int flags, peer from, socklen_t *from_size),
        (file, bytes, size, flags, from, from_size))
NETWORK(IN, ssize_t, __recvfrom_chk,
        (int file, void *bytes, size_t size, size_t capacity, int flags, peer from, socklen_t *length),
        (file, bytes, size, capacity, flags, from, length))
NETWORK(IN, ssize_t, recvmsg, (int file, struct msghdr *message, int flags), (file, message, flags))
NETWORK(OUT, ssize_t, send, (int file, const void *bytes, size_t size, int flags),
        (file, bytes, size, flags))
NETWORK(OUT, ssize_t, sendto,
        (int file, const void *bytes, size_t size, int flags, const struct sockaddr *to,
         socklen_t to_size),
        (file, bytes, size, flags, to, to_size))
NETWORK(OUT, ssize_t, sendmsg, (int file, const struct msghdr *message, int flags),
        (file, message, flags))

TRANSFER(IN, read, (int file, void *bytes, size_t size), (file, bytes, size))
TRANSFER(IN, __read_chk, (int file, void *bytes, size_t size, size_t capacity),
         (file, bytes, size, capacity))
TRANSFER(OUT, write, (int file, const void *bytes, size_t size), (file, bytes, size))
TRANSFER(IN, readv, (int file, const struct iovec *parts, int count), (file, parts, count))
TRANSFER(OUT, writev, (int file, const struct iovec *parts, int count), (file, parts, count))
TRANSFER(IN, pread, (int file, void *bytes, size_t size, off_t at), (file, bytes, size, at))
TRANSFER(IN, pread64, (int file, void *bytes, size_t size, off_t at), (file, bytes, size, at))
TRANSFER(OUT, pwrite, (int file, const void *bytes, size_t size, off_t at), (file, bytes, size, at))
TRANSFER(OUT, pwrite64, (int file, const void *bytes, size_t size, off_t at),
         (file, bytes, size, at))
TRANSFER(OUT, sendfile, (int file, int from, off_t *at, size_t size), (file, from, at, size))
TRANSFER(OUT, sendfile64, (int file, int from, off_t *at, size_t size), (file, from, at, size))

SYNC(fsync)
SYNC(fdatasync)
OTHER(pid_t, waitpid, (pid_t child, int *status, int flags), (child, status, flags))
OTHER(pid_t, wait4, (pid_t child, int *status, int flags, struct rusage *usage),
      (child, status, flags, usage))
OTHER(int, semop, (int set, struct sembuf *steps, size_t count), (set, steps, count))
OTHER(int, semtimedop, (int set, struct sembuf *steps, size_t count, duration limit),
      (set, steps, count, limit))
OTHER(int, msgsnd, (int queue, const void *message, size_t size, int flags),
      (queue, message, size, flags))
OTHER(ssize_t, msgrcv, (int queue, void *message, size_t size, long type, int flags),
      (queue, message, size, type, flags))

HOOK(int, setsockopt, (int file, int level, int name, const void *value, socklen_t size)) {
    // clang-format on
    if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO))
        wait_expect_socket_timeouts();
    return REAL(setsockopt)(file, level, name, value, size);
}
