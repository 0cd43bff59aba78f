// Threads that wait for a processor or on one descriptor, and children that live for 3 ms.

#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/known/known.h"

SITE void *compete(void *unused) {
    known_burn(CLOCK_MONOTONIC, known_now() + 1500 * MILLISECOND);
    return unused;
}

static void crowd(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = known_start(compete, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    known_report("cpu", known_clock(CLOCK_PROCESS_CPUTIME_ID));
}

SITE void *await_client(void *listener) {
    poll(&(struct pollfd){(int)(intptr_t)listener, POLLIN, 0}, 1, -1);
    return NULL;
}

static void listen_for_ever(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) ||
        listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        err(1, "listen");
    known_start(await_client, (void *)(intptr_t)listener);
    known_report("port", ntohs(address.sin_port));
}

SITE void serve_one(int milliseconds) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, milliseconds * MILLISECOND);
}

static void fork_each(int count, int milliseconds) {
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            serve_one(milliseconds);
            _exit(0);
        }
        wait(NULL);
    }
}

static void fork_briefly(void) {
    fork_each(200, 3);
}

// The slowest kernel ticks every 10 ms.
static void fork_for_longer(void) {
    fork_each(50, 12);
}

static void share_memory(void) {
    memset(mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1,
           32 * MIB);
}

int main(void) {
    static const struct scene scenes[] = {{"crowd", crowd},
                                          {"listen", listen_for_ever},
                                          {"forks", fork_briefly},
                                          {"longer_forks", fork_for_longer},
                                          {"share", share_memory}};
    return known_serve(scenes, COUNT(scenes));
}
