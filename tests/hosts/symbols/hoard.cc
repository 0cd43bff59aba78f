// Keeps 64 MB in each of several ways, all of which pass through library frames, and then waits
// for stdin to close. With libstdc++ linked in, only names can tell those frames from its own.
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <vector>

enum { SIZE = 64 << 20 };

static void *volatile kept;

static __attribute__((noinline)) void *xmalloc(size_t size) {
    return kept = malloc(size), kept;
}

namespace hoard {
static inline __attribute__((always_inline)) void reserve() {
    auto *items = new std::vector<char>;
    items->reserve(SIZE);
    kept = items;
}

__attribute__((noinline)) void keep(int) {
    reserve();
}

__attribute__((noinline)) void keep(const char *) {
    kept = new char[SIZE];
}

__attribute__((noinline)) void wrap() {
    kept = xmalloc(SIZE);
}

// Named as a wrapper is, but the mmap profile's stacks are not cut.
__attribute__((noinline)) void xalloc() {
    kept = mmap(nullptr, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
} // namespace hoard

int main(int count, char **words) {
    hoard::keep(count);
    hoard::keep(*words);
    hoard::wrap();
    hoard::xalloc();
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
}
