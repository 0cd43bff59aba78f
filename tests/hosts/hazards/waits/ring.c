// Waits in an io_uring while the kernel does its writes, which is where a CPU timer then fires. No
// wait may fail, and with a variant other than `linked_in`, none may end early either.

#include <liburing.h>
#include <sys/timerfd.h>

#include "tests/hosts/hazards/hazard.h"

static struct io_uring ring;
static int sink, timer;

// The first read may find a tick waiting. A timeout would wake every waiter, and end its wait.
static struct io_uring_sqe *prepare_pause(void) {
    static uint64_t ticks;
    struct io_uring_sqe *entry = NULL;
    for (int index = 0; index < 2; index++) {
        entry = io_uring_get_sqe(&ring);
        io_uring_prep_read(entry, timer, &ticks, sizeof ticks, 0);
        entry->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
    }
    return entry;
}

// One chain, of which only the end is reported.
static void prepare_chain(void) {
    prepare_pause();
    for (int index = 0; index < 200; index++) {
        struct io_uring_sqe *entry = io_uring_get_sqe(&ring);
        io_uring_prep_write(entry, sink, "line\n", 5, 0);
        entry->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
    }
    prepare_pause()->flags = 0;
}

static void wait_each_way(void) {
    struct __kernel_timespec limit = {60, 0};
    struct io_uring_cqe *done;
    for (int way = 0; way < (hazard_is("linked_in") ? 2 : 5); way++) {
        prepare_chain();
        if (way < 3)
            CHECK(io_uring_submit(&ring) > 0);
        if (way == 0)
            CHECK(io_uring_wait_cqe(&ring, &done) == 0);
        else if (way == 1)
            CHECK(io_uring_wait_cqe_timeout(&ring, &done, &limit) == 0);
        else if (way == 2)
            CHECK(syscall(SYS_io_uring_enter, ring.ring_fd, 0, 1, IORING_ENTER_GETEVENTS, 0, 0) ==
                  0);
        else if (way == 3)
            CHECK(io_uring_submit_and_wait(&ring, 1) > 0);
        else
            CHECK(io_uring_submit_and_wait_timeout(&ring, &done, 1, &limit, NULL) >= 0);
        CHECK(io_uring_peek_cqe(&ring, &done) == 0 && done->res == sizeof(uint64_t));
        io_uring_cqe_seen(&ring, done);
    }
    hazard_allocate();
}

// For early_plugin.c: a wait before the shim's constructor has run.
void prepare_early(void) {
    struct io_uring early;
    if (io_uring_queue_init(1, &early, 0) != 0)
        return;
    io_uring_prep_nop(io_uring_get_sqe(&early));
    CHECK(io_uring_submit_and_wait(&early, 1) == 1);
    io_uring_queue_exit(&early);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    CHECK((sink = open("/dev/null", O_WRONLY)) >= 0);
    CHECK((timer = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 50000}, {0, 50000}}, NULL) == 0);
    errno = -io_uring_queue_init(256, &ring, 0);
    hazard_report("io_uring", -errno);
    if (errno)
        return hazard_work_to_the_end();
    hazard_repeat(wait_each_way);
    return hazard_end();
}
