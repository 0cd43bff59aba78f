// Templates, lambdas and deep inlining: hot in `shapes::index<long>::churn` until stdin closes.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

namespace shapes {
template <typename Key> struct index {
    std::map<Key, std::string> names;

    __attribute__((noinline)) void churn(Key seed) {
        std::vector<Key> keys;
        for (Key i = 0; i < 1000; i++)
            keys.push_back((seed + i) * 7919 % 1009);
        std::sort(keys.begin(), keys.end(), [](Key left, Key right) { return left > right; });
        for (Key key : keys)
            names[key] = std::to_string(key);
    }
};

// The linker's --gc-sections drops this, and leaves its records at address 0.
void discarded(std::map<std::string, std::vector<std::string>> &table) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++)
        table[std::to_string(i)].push_back(std::to_string(table.size()) + "x");
}
} // namespace shapes

int main() {
    std::thread([] {
        shapes::index<long> index;
        for (long seed = 0;; seed++)
            index.churn(seed);
    }).detach();
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
    _exit(0);
}
