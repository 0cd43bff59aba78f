// Allocates and waits through the standard library.
// build: -std=c++17

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/hosts/known/known.h"

static std::mutex lock;
static std::vector<std::string> *hoard;

SITE void *xmalloc(size_t size) {
    void *block = malloc(size);
    KEEP(block);
    return block;
}

SITE void fill_containers() {
    hoard = new std::vector<std::string>;
    for (int i = 0; i < 20000; i++)
        hoard->push_back(std::string(5000, 'x'));
}

SITE void use_wrapper() {
    KEEP(xmalloc(30 * MIB));
    KEEP(0);
}

// The library calls this, from functions that also allocate for themselves.
struct Heavy {
    char padding[MIB];
    Heavy() {}
    __attribute__((noipa)) Heavy(const Heavy &) {
        KEEP(malloc(2 * MIB));
        KEEP(0);
    }
};

SITE void copy_heavy() {
    static Heavy original;
    KEEP(new std::vector<Heavy>(10, original));
}

static void allocate() {
    std::thread(fill_containers).join();
    use_wrapper();
    copy_heavy();
}

// The same library functions allocate in one scene, and call the program's code in the other.
struct Buffer {
    char padding[MIB];
    __attribute__((noipa)) explicit Buffer(size_t size) {
        KEEP(malloc(size));
        KEEP(0);
    }
};

SITE void add_buffers(size_t count, size_t size) {
    auto *buffers = new std::vector<Buffer>;
    while (count-- > 0)
        buffers->emplace_back(size);
}

SITE void wait_for_lock() {
    std::lock_guard<std::mutex> guard(lock);
    KEEP(0);
}

SITE std::thread hold_lock() {
    std::lock_guard<std::mutex> guard(lock);
    std::thread waiter(wait_for_lock);
    known_sleep(200 * MILLISECOND);
    return waiter;
}

static void contend() {
    hold_lock().join();
}

int main() {
    static const struct scene scenes[] = {{"allocate", allocate},
                                          {"contend", contend},
                                          {"empty_buffers", [] { add_buffers(32, 0); }},
                                          {"full_buffer", [] { add_buffers(1, 20 * MIB); }}};
    return known_serve(scenes, COUNT(scenes));
}
