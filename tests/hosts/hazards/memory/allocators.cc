// Runs on whichever allocator it is linked with, through every door that allocator has.

#include <malloc.h>
#include <new>

#include "tests/hosts/hazards/hazard.h"

extern "C" {
__attribute__((weak)) void *mallocx(size_t size, int flags);
__attribute__((weak)) void *rallocx(void *block, size_t size, int flags);
__attribute__((weak)) void sdallocx(void *block, size_t size, int flags);
__attribute__((weak)) void *tc_malloc(size_t size);
__attribute__((weak)) void tc_free(void *block);
__attribute__((weak)) void *mi_malloc(size_t size);
__attribute__((weak)) void mi_free(void *block);
}

static pthread_barrier_t starting_line;

static void *filled(void *block, size_t size, size_t alignment) {
    KEEP(block);
    CHECK(block && reinterpret_cast<uintptr_t>(block) % alignment == 0);
    CHECK(malloc_usable_size(block) >= size);
    return memset(block, 0xa5, malloc_usable_size(block));
}

FRAME static void use_new() {
    operator delete(filled(operator new(3001), 3001, 16), 3001);
    operator delete[](filled(operator new[](300, std::nothrow), 300, 16));
    std::align_val_t wide{256};
    operator delete(filled(operator new(500, wide), 500, 256), wide);
    KEEP(0);
}

FRAME static void use_extensions() {
    if (mallocx && rallocx && sdallocx)
        sdallocx(filled(rallocx(mallocx(100, 0), 3002, 0), 3002, 16), 3002, 0);
    if (tc_malloc && tc_free) {
        tc_free(filled(malloc(400), 400, 16));
        free(filled(tc_malloc(400), 400, 16));
    }
    if (mi_malloc && mi_free) {
        mi_free(filled(malloc(400), 400, 16));
        free(filled(mi_malloc(400), 400, 16));
    }
    KEEP(0);
}

static void use_every_door() {
    void *block = nullptr;
    CHECK(posix_memalign(&block, 1024, 100) == 0);
    free(filled(block, 100, 1024));
    free(filled(aligned_alloc(64, 128), 128, 64));
    free(filled(memalign(32, 50), 50, 32));
    free(filled(valloc(10), 10, getpagesize()));
    free(filled(realloc(calloc(3, 7), 70000), 70000, 16));
    free(filled(strdup("text"), 5, 1));
    use_new();
    use_extensions();
    hazard_work();
}

// A thread's first allocation sets up its arena and cache, under the allocator's own mutexes.
static void *allocate_at_once(void *) {
    pthread_barrier_wait(&starting_line);
    use_every_door();
    return filled(malloc(1 << 16), 1 << 16, 16);
}

static void start_many_threads() {
    pthread_t threads[48];
    CHECK(pthread_barrier_init(&starting_line, nullptr, COUNT(threads)) == 0);
    for (pthread_t &thread : threads)
        thread = hazard_spawn(allocate_at_once, nullptr);
    for (pthread_t thread : threads)
        free(hazard_join(thread));
    CHECK(pthread_barrier_destroy(&starting_line) == 0);
    hazard_work_a_while();
}

static void fork_and_allocate() {
    pid_t child = fork();
    use_every_door();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
}

static void give_up() {
    use_every_door();
    std::set_new_handler(nullptr);
}

// The exception passes through whatever stands between the caller and the allocator.
static void throw_from_new() {
    volatile size_t huge = SIZE_MAX / 4;
    std::set_new_handler(give_up);
    try {
        KEEP(operator new(huge));
        CHECK(!"returned");
    } catch (const std::bad_alloc &) {
        CHECK(!operator new[](huge, std::nothrow));
    }
    use_every_door();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    // Size classes differ, so this shows which allocator is answering.
    void *block = malloc(300000);
    hazard_say("usable: %zu KiB", malloc_usable_size(block) / 8192 * 8);
    free(block);
    if (hazard_is("many_threads"))
        hazard_repeat(start_many_threads);
    else if (hazard_is("throws"))
        hazard_repeat(throw_from_new);
    else
        hazard_repeat_beside(fork_and_allocate, use_every_door, use_every_door);
    return hazard_end();
}
