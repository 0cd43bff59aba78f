// Threads that block in reads and writes once the process has made many, and ways of losing /proc.
// build: -fno-omit-frame-pointer -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { NOBODY = 65534, PAGE = 4096 };

typedef long blocker(int file, size_t size, uintptr_t *bottom);
blocker block_read, block_write, block_recv, block_accept;

enum { READ, WRITE, RECV, ACCEPT };
static struct waiter {
    const char *name;
    blocker *block;
    int file, peer;
    uintptr_t bottom; // of the stack, as it makes the call
    pthread_t thread;
    _Atomic int64_t woke;
} waiters[] = {{.name = "read", .block = block_read},
               {.name = "write", .block = block_write},
               {.name = "recv", .block = block_recv},
               {.name = "accept", .block = block_accept}};

static int nowhere;

static void write_nowhere(int unused) {
    (void)unused;
    KEEP(write(nowhere, "", 1));
}

static void chatter(void) {
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 100; i++)
            write_nowhere(0);
        known_sleep(10 * MILLISECOND);
    }
}

// Its frame is so large that the next call leaves the frames below it as they were.
SITE void call_blocker(struct waiter *waiter) {
    char padding[4 * PAGE];
    KEEP(padding);
    waiter->block(waiter->file, PAGE, &waiter->bottom);
}

SITE void read_in_libc(FILE *stream) {
    KEEP(fgetc(stream));
}

SITE void *wait_twice(void *argument) {
    struct waiter *waiter = argument;
    FILE *stream = waiter == &waiters[READ] ? fdopen(waiter->file, "r") : NULL;
    known_name(waiter->name);
    call_blocker(waiter);
    waiter->woke = known_now();
    if (stream)
        read_in_libc(stream);
    known_sleep(1000 * SECOND);
    return NULL;
}

static void block(void) {
    static const char page[PAGE];
    int in[2], out[2], pair[2];
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (pipe(in) || pipe(out) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) ||
        fcntl(out[1], F_SETPIPE_SZ, PAGE) < 0 ||
        bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) ||
        listen(listener, 1))
        err(1, "setting up");
    for (int left = fcntl(out[1], F_GETPIPE_SZ); left > 0; left -= PAGE)
        KEEP(write(out[1], page, PAGE));
    waiters[READ].file = in[0], waiters[READ].peer = in[1];
    waiters[RECV].file = pair[0], waiters[RECV].peer = pair[1];
    waiters[WRITE].file = out[1];
    waiters[ACCEPT].file = listener;
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i].thread = known_start(wait_twice, &waiters[i]);
}

static void bottoms(void) {
    for (size_t i = 0; i < COUNT(waiters); i++)
        known_report(waiters[i].name, (int64_t)waiters[i].bottom);
}

static void interrupt(void) {
    signal(SIGUSR1, write_nowhere);
    pthread_kill(waiters[READ].thread, SIGUSR1);
    known_sleep(50 * MILLISECOND);
}

static void wake(void) {
    int64_t start = known_now();
    KEEP(write(waiters[READ].peer, "", 1));
    KEEP(write(waiters[RECV].peer, "", 1));
    while (!waiters[READ].woke || !waiters[RECV].woke)
        known_sleep(MILLISECOND);
    known_report("waking", known_now() - start);
}

static void change_user(void) {
    if (setuid(NOBODY) != 0)
        err(1, "setuid");
}

static void change_root(void) {
    if (chroot("/usr") != 0)
        err(1, "chroot");
}

static void become_dumpable(void) {
    prctl(PR_SET_DUMPABLE, 1);
}

static void become_undumpable(void) {
    prctl(PR_SET_DUMPABLE, 0);
}

int main(void) {
    static const struct scene scenes[] = {{"abort", abort},
                                          {"chatter", chatter},
                                          {"block", block},
                                          {"bottoms", bottoms},
                                          {"interrupt", interrupt},
                                          {"wake", wake},
                                          {"setuid", change_user},
                                          {"chroot", change_root},
                                          {"dumpable", become_dumpable},
                                          {"undumpable", become_undumpable}};
    nowhere = open("/dev/null", O_WRONLY);
    return known_serve(scenes, COUNT(scenes));
}
