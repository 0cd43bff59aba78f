// Functions that share their short names. Each allocates a number of MiB that tells which it is.
// build: tests/hosts/known/namesakes_other.cc

#include "tests/hosts/known/namesakes.h"

struct Json {
    enum { size = 21 };
};
struct Proto {
    enum { size = 22 };
};

template <class Format> __attribute__((noinline)) void encode() {
    allocate(Format::size);
}

struct Store {
    __attribute__((noinline)) explicit Store(int) {
        allocate(23);
    }
    __attribute__((noinline)) explicit Store(double) {
        allocate(24);
    }
    __attribute__((noinline)) void put(int) const {
        allocate(25);
    }
    __attribute__((noinline)) void put(double) {
        allocate(26);
    }
    __attribute__((noinline)) void flush(int) const {
        allocate(27);
    }
};

SITE void work() {
    allocate(28);
}

extern "C" {
SITE void parse(void) {
    allocate(30);
}
}

#ifdef MOVED
// Another build, in which every later function has a new address and line.
__attribute__((used)) SITE void added() {
    allocate(1);
}
#endif

SITE void first() {
    encode<Json>();
    const Store store(1);
    store.put(1);
    store.flush(1);
    work();
    parse();
    [] { allocate(32); }();
    KEEP(0);
}

SITE void second() {
    encode<Proto>();
    Store(1.0).put(1.0);
    call_other_file();
    [] { allocate(33); }();
    [] { allocate(34); }();
    KEEP(0);
}

int main() {
    static const struct scene scenes[] = {{"first", first}, {"second", second}};
    return known_serve(scenes, COUNT(scenes));
}
