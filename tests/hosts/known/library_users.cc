// Allocates and waits through the standard library, under functions that share their short names.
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

struct Json {};
struct Proto {};

template <class Format> __attribute__((noipa)) void encode() {
    KEEP(malloc(8 * MIB));
    KEEP(0);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OVERLOAD(type)                                                                             \
    __attribute__((noipa)) void put(type) {                                                        \
        KEEP(malloc(8 * MIB));                                                                     \
        KEEP(0);                                                                                   \
    }
// NOLINTEND(bugprone-macro-parentheses)
OVERLOAD(int)
OVERLOAD(double)

SITE void namesakes() {
    encode<Json>();
    encode<Proto>();
    put(1);
    put(1.0);
    [] { KEEP(malloc(8 * MIB)); }();
    [] { KEEP(malloc(8 * MIB)); }();
    KEEP(0);
}

int main() {
    static const struct scene scenes[] = {
        {"allocate", allocate}, {"contend", contend}, {"namesakes", namesakes}};
    return known_serve(scenes, COUNT(scenes));
}
