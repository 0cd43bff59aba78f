// Has requests in flight in an io_uring while it waits, in the ring and in a plain poll. No wait
// may fail or end early. With `late`, the ring is made only once the first line has arrived.

#include <liburing.h>

#include "tests/hosts/hazards/hazard.h"

static struct io_uring ring;

static void prepare_pause(void) {
    static struct __kernel_timespec pause = {0, 20000};
    io_uring_prep_timeout(io_uring_get_sqe(&ring), &pause, 0, 0);
}

static void take_completion(void) {
    struct io_uring_cqe *done;
    CHECK(io_uring_peek_cqe(&ring, &done) == 0 && done->res == -ETIME);
    io_uring_cqe_seen(&ring, done);
}

static void wait_each_way(void) {
    prepare_pause();
    CHECK(io_uring_submit(&ring) == 1);
    CHECK(poll(&(struct pollfd){ring.ring_fd, POLLIN, 0}, 1, -1) == 1);
    take_completion();
    prepare_pause();
    CHECK(io_uring_submit_and_wait(&ring, 1) == 1);
    take_completion();
}

int main(int count, char **arguments) {
    CHECK(count > 1 || io_uring_queue_init(8, &ring, 0) == 0);
    hazard_begin(count, arguments);
    CHECK(count == 1 || io_uring_queue_init(8, &ring, 0) == 0);
    hazard_repeat(wait_each_way);
    return hazard_end();
}
