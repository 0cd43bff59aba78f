// A little of everything that debug information describes, in a file small enough to fuzz.
extern "C" int elsewhere(int);

int counters[8];

namespace shapes {
template <typename Number> struct box {
    Number side;
    Number area() const {
        return elsewhere(side) * side;
    }
};

int measure(int count) {
    auto weigh = [](int side) { return box<int>{side}.area() + counters[side % 8]++; };
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += weigh(i);
    return sum;
}
} // namespace shapes

extern "C" int plain(int count) {
    if (__builtin_expect(count < 0, 0))
        __builtin_trap();
    return shapes::measure(count) + 1;
}
