// Known work in C++: computing, leaking and waiting through the standard library.
// build: -fno-optimize-sibling-calls -std=c++17
#include "tests/hosts/known/known.h"

#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace shop {
struct Order {
    char lines[50000];
};

struct Till {
    static void count_takings();
    static void forget_orders();
};

__attribute__((noinline)) void Till::count_takings() {
    known_burn(CLOCK_MONOTONIC, known_now() + SECOND);
}

__attribute__((noinline)) void Till::forget_orders() {
    static std::vector<Order *> orders;
    for (int i = 0; i < 1000; i++)
        orders.push_back(new Order);
}

static std::atomic<int64_t> waited, began;

template <typename Wait> SITE void queue_up(Wait wait) {
    int64_t start = known_now();
    began += start;
    wait();
    waited += known_now() - start;
}

template <typename Wait, typename Release> SITE void serve_slowly(Wait wait, Release release) {
    waited = began = 0;
    std::thread customers[3];
    for (std::thread &customer : customers)
        customer = std::thread([&] { queue_up(wait); });
    known_sleep(SECOND);
    known_report("caused", 3 * known_now() - began);
    release();
    for (std::thread &customer : customers)
        customer.join();
    known_report("waited", waited);
}

static void contend() {
    std::mutex till;
    till.lock();
    serve_slowly([&] { std::lock_guard<std::mutex> turn(till); }, [&] { till.unlock(); });
}

static void promise() {
    std::promise<void> order;
    std::shared_future<void> ready = order.get_future();
    serve_slowly([&] { ready.wait(); }, [&] { order.set_value(); });
}
} // namespace shop

int main() {
    static const scene scenes[] = {{"compute", shop::Till::count_takings},
                                   {"leak", shop::Till::forget_orders},
                                   {"contend", shop::contend},
                                   {"promise", shop::promise}};
    return known_serve(scenes, COUNT(scenes));
}
