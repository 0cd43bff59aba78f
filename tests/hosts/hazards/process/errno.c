// Reads errno after calls that leave it alone, after calls that fail, and while merely computing.
// build: -fno-builtin

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/socket.h>

#include "tests/hosts/hazards/hazard.h"

#define ERRNO (*(volatile int *)&errno)
#define KEEPS_ERRNO(call) (ERRNO = EDOM, (void)(call), CHECK(ERRNO == EDOM))
#define GIVES_NULL(call, error) (ERRNO = 0, CHECK(!(call) && ERRNO == (error)))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void succeed(void) {
    void *block;
    KEEPS_ERRNO(hazard_compute(300));
    KEEPS_ERRNO(block = malloc(5000));
    KEEPS_ERRNO(free(block));
    KEEPS_ERRNO(pthread_mutex_lock(&lock));
    hazard_work();
    KEEPS_ERRNO(pthread_mutex_unlock(&lock));
    KEEPS_ERRNO(block = hazard_map(1 << 20, PROT_READ));
    KEEPS_ERRNO(munmap(block, 1 << 20));
    KEEPS_ERRNO(usleep(20));
    KEEPS_ERRNO(poll(NULL, 0, 0));
    KEEPS_ERRNO(syscall(SYS_getpid));
    KEEPS_ERRNO(hazard_mask_all(SIG_UNBLOCK));
}

static void fail(void) {
    volatile size_t huge = SIZE_MAX / 2;
    void *volatile nowhere = (void *)8;
    char *volatile kept = strdup("kept");
    void *block = NULL;
    GIVES_NULL(malloc(huge), ENOMEM);
    GIVES_NULL(calloc(huge, 4), ENOMEM);
    GIVES_NULL(realloc(kept, huge), ENOMEM);
    GIVES_NULL(reallocarray(kept, huge, 4), ENOMEM);
    CHECK(strcmp(kept, "kept") == 0 && posix_memalign(&block, 3, 8) == EINVAL && !block);
    free(kept);

    FAILS_WITH(read(-1, &block, 1), EBADF);
    FAILS_WITH(write(-1, "x", 1), EBADF);
    FAILS_WITH(recv(STDIN_FILENO, &block, 1, 0), ENOTSOCK);
    FAILS_WITH(accept(-1, NULL, NULL), EBADF);
    FAILS_WITH(connect(-1, NULL, 0), EBADF);
    FAILS_WITH(fsync(-1), EBADF);
    FAILS_WITH(poll(nowhere, 1, 10), EFAULT);
    FAILS_WITH(nanosleep(nowhere, NULL), EFAULT);
    FAILS_WITH(nanosleep(&(struct timespec){0, -1}, NULL), EINVAL);
    FAILS_WITH(mmap(NULL, huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    FAILS_WITH(munmap(nowhere, 4096), EINVAL);
    FAILS_WITH(syscall(SYS_futex, nowhere, FUTEX_WAIT_PRIVATE, 0, NULL), EFAULT);
    FAILS_WITH(syscall(SYS_futex, &(int){1}, FUTEX_WAIT_PRIVATE, 0, NULL), EAGAIN);
    FAILS_WITH(syscall(9999), ENOSYS);
    FAILS_WITH(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
    FAILS_WITH(sigaction(SIGRTMAX + 1, NULL, NULL), EINVAL);
    FAILS_WITH(sigprocmask(99, &(sigset_t){0}, NULL), EINVAL);
    CHECK(pthread_sigmask(99, &(sigset_t){0}, NULL) == EINVAL);
}

int main(int count, char **arguments) {
    CHECK(errno == 0);
    hazard_begin(count, arguments);
    hazard_repeat_beside(fail, succeed, succeed);
    return hazard_end();
}
