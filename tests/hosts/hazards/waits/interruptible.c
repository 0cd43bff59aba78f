// Makes each call that a signal would end early, over and over, so that ticks fall inside them.

#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>

#include "tests/hosts/hazards/hazard.h"

static int events, sockets[2], semaphores;
static sem_t empty;

static void wait_in_every_way(void) {
    struct timespec moment = {0, 1000}, soon = hazard_deadline(CLOCK_REALTIME, 20);
    struct epoll_event event;
    sigset_t none;
    char byte;
    sigemptyset(&none);
    FAILS_WITH(sem_timedwait(&empty, &soon), ETIMEDOUT);
    for (int round = 0; round < 50; round++)
        CHECK(poll(NULL, 0, 0) == 0 && epoll_wait(events, &event, 1, 0) == 0 &&
              select(0, NULL, NULL, NULL, &(struct timeval){0, 0}) == 0);
    CHECK(usleep(1) == 0 && nanosleep(&moment, NULL) == 0);
    CHECK(ppoll(NULL, 0, &moment, &none) == 0 && pselect(0, NULL, NULL, NULL, &moment, &none) == 0);
    CHECK(epoll_pwait(events, &event, 1, 1, &none) == 0);
    FAILS_WITH(sigtimedwait(&none, NULL, &moment), EAGAIN);
    FAILS_WITH(semtimedop(semaphores, &(struct sembuf){0, -1, 0}, 1, &moment), EAGAIN);
    FAILS_WITH(read(sockets[0], &byte, 1), EAGAIN);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    CHECK((events = epoll_create1(0)) >= 0 && sem_init(&empty, 0, 0) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1},
                     sizeof(struct timeval)) == 0);
    hazard_begin(count, arguments);
    CHECK((semaphores = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    hazard_repeat(wait_in_every_way);
    CHECK(semctl(semaphores, 0, IPC_RMID) == 0);
    return hazard_end();
}
