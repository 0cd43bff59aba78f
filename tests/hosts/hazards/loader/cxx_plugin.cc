// A C++ library for C hosts, which have no libstdc++ or libgcc_s in their global scope.

#include <new>

#include "tests/hosts/hazards/hazard.h"

static int plugin_handler_calls;

#ifdef OWN_NEW
static int plugin_own_blocks;

FRAME void *operator new(size_t size) {
    ADD(plugin_own_blocks, 1);
    return malloc(size);
}

FRAME void operator delete(void *block) noexcept {
    ADD(plugin_own_blocks, -1);
    free(block);
}

FRAME void operator delete(void *block, size_t) noexcept {
    operator delete(block);
}

extern "C" void plugin_use_own_new() {
    int *number = new int;
    KEEP(number);
    CHECK(LOAD(plugin_own_blocks) == 1);
    delete number;
    CHECK(LOAD(plugin_own_blocks) == 0);
}
#endif

struct Guard {
    int *destroyed;
    ~Guard() {
        ADD(*destroyed, 1);
    }
};

extern "C" void *plugin_exit(void *destroyed) {
    Guard guard{static_cast<int *>(destroyed)};
    KEEP(&guard);
    hazard_work();
    pthread_exit(nullptr);
}

extern "C" void *plugin_await_cancel(void *destroyed) {
    Guard guard{static_cast<int *>(destroyed)};
    KEEP(&guard);
    hazard_work();
    for (;;)
        sleep(1000);
}

static void plugin_give_up_at_third_call() {
    if (++plugin_handler_calls == 3)
        std::set_new_handler(nullptr);
}

template <typename Allocation> static void plugin_expect_bad_alloc(Allocation allocation) {
    plugin_handler_calls = 0;
    std::set_new_handler(plugin_give_up_at_third_call);
    try {
        KEEP(allocation());
        CHECK(!"returned");
    } catch (const std::bad_alloc &) {
        CHECK(plugin_handler_calls == 3);
    }
}

extern "C" void plugin_use_new() {
    struct alignas(256) Wide {
        char bytes[256];
    };
    Wide *wide = new Wide[3];
    KEEP(wide);
    CHECK(reinterpret_cast<uintptr_t>(wide) % 256 == 0);
    delete[] wide;

    volatile size_t huge = SIZE_MAX / 4;
    plugin_expect_bad_alloc([&] { return operator new(huge); });
    plugin_expect_bad_alloc([&] { return operator new[](huge); });
    plugin_expect_bad_alloc([&] { return operator new(huge, std::align_val_t(64)); });
    CHECK(!operator new(huge, std::nothrow));
}
