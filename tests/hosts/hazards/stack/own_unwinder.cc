// Uses libgcc's unwinder, which allocates and locks while it holds locks of its own.

#include <execinfo.h>
#include <stdexcept>
#include <string>

#include "tests/hosts/hazards/hazard.h"

extern "C" void __register_frame(void *table);
extern "C" void __deregister_frame(void *table);

FRAME static void throw_from(int depth) {
    std::string held(100, 'x');
    if (depth == 0)
        throw std::runtime_error(held);
    throw_from(depth - 1);
    KEEP(held.data());
}

static void throw_and_catch() {
    try {
        throw_from(8);
        CHECK(!"returned");
    } catch (const std::runtime_error &error) {
        CHECK(strlen(error.what()) == 100);
    }
}

static void take_backtrace() {
    void *frames[64];
    int count = backtrace(frames, COUNT(frames));
    CHECK(count >= 3);
    free(backtrace_symbols(frames, count));
}

// As a JIT does. The next throw sorts the new table, which calls malloc under libgcc's mutex.
static void register_and_throw() {
    static char code[64];
    struct __attribute__((packed, aligned(8))) {
        uint32_t cie_length = 12, cie_id = 0;
        uint8_t cie[8] = {1, 0, 1, 0x78, 16};
        uint32_t fde_length = 20, distance_to_cie = 20;
        void *start = code;
        uint64_t size = sizeof code;
        uint32_t terminator = 0;
    } table;
    __register_frame(&table);
    throw_and_catch();
    __deregister_frame(&table);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("throw"))
        hazard_repeat_beside(hazard_work, throw_and_catch, throw_and_catch);
    else if (hazard_is("backtrace"))
        hazard_repeat_beside(hazard_work, take_backtrace, take_backtrace);
    else
        hazard_repeat_beside(register_and_throw, hazard_work, take_backtrace);
    return hazard_end();
}
