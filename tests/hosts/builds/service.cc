// A program in two builds, whose addresses and lines differ. Its functions have namesakes, and
// three of those run so briefly that only some recordings have them.
//
// For each line "SEED MILLIS SLOWED" it works for that long, and prints "done". In the second
// build, function number SLOWED adds a quarter to that time.
//
// build: tests/hosts/builds/store.cc
#include "tests/hosts/builds/spin.h"

#include <cstdio>
#include <random>

#ifdef SECOND_BUILD
#line 200
APART void added_feature(long micros) {
    SPIN(micros);
}
constexpr double SLOWDOWN = 0.25;
#else
constexpr double SLOWDOWN = 0;
#endif

struct Json;
struct Xml;

template <typename Format> APART void encode(long micros) {
    SPIN(micros);
}

template <typename Format, int Width> struct Codec {
    template <typename Value> APART static void decode(long micros) {
        SPIN(micros);
    }
};

APART void put(long micros, int) {
    SPIN(micros);
}

APART void put(long micros, const char *) {
    SPIN(micros);
}

APART static void work(long micros) {
    SPIN(micros);
}

APART static void flush(long micros) {
    SPIN(micros);
}

APART void checksum(long micros) {
    SPIN(micros);
}

static const struct {
    void (*run)(long);
    double share;
} usual[] = {
    {encode<Json>, 0.32},
    {Codec<Json, 4>::decode<int>, 0.08},
    {Codec<Json, 8>::decode<int>, 0.12},
    {[](long micros) { put(micros, 0); }, 0.14},
    {work, 0.08},
    {store_work, 0.1},
    {flush, 0.1},
    {checksum, 0.06},
};

static void (*const rare[])(long) = {encode<Xml>, [](long micros) { put(micros, ""); },
                                     store_flush};

int main() {
    constexpr long ROUND_MILLIS = 20, RARE_MICROS = 600;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    for (long seed, millis, slowed; scanf("%ld %ld %ld", &seed, &millis, &slowed) == 3;) {
        std::mt19937 random(seed);
        std::uniform_real_distribution<> micros(500 * ROUND_MILLIS, 1500 * ROUND_MILLIS);
        long rounds = millis / ROUND_MILLIS;
        for (long round = 0; round < rounds; round++) {
            for (auto &step : usual)
                step.run(micros(random) * (step.share + (&step - usual == slowed ? SLOWDOWN : 0)));
            for (auto run : rare)
                if (random() % rounds == 0)
                    run(RARE_MICROS);
        }
        puts("done");
    }
}
