// Has one thread, and checks that glibc goes on believing so, in forked children too.
//
// With -DREPLACES it has its own versions of some of libc's functions, as a sanitizer or another
// preloaded library would. Those may rely on there being one thread, so no other may call them.
// build: -rdynamic -fno-builtin

#include <sys/single_threaded.h>
#include <sys/socket.h>

#include "tests/hosts/hazards/hazard.h"

#ifdef REPLACES
static void check_thread(void) {
    if (gettid() != getpid())
        abort();
}

void *__libc_malloc(size_t size);
void *malloc(size_t size) {
    check_thread();
    return __libc_malloc(size);
}

size_t strlen(const char *text) {
    check_thread();
    return (size_t)((const char *)rawmemchr(text, 0) - text);
}

int socket(int domain, int type, int protocol) {
    check_thread();
    return (int)syscall(SYS_socket, domain, type, protocol);
}
#endif

static void work_and_fork(void) {
    hazard_work_a_while();
    pid_t child = fork();
    if (child == 0)
        hazard_work_a_while();
    CHECK(__libc_single_threaded);
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_repeat(work_and_fork);
    return hazard_end();
}
