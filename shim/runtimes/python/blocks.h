// Lists the blocks of certain sizes in Python's allocator, pymalloc or mimalloc, while the host
// goes on allocating.
//
// Both keep blocks of one size together in a pool, so a pool of any other size costs one read.
// Blocks never move, so one that lives throughout is visited exactly once. A walk of the
// collector's lists would have neither property.
#pragma once

#include "shim/runtimes/python/python.h"

struct python_blocks_scan {
    struct coroutine_search *search;
    uint64_t sizes; // a python_blocks_bit for each that is wanted; `visit` may take some away

    // The block may be free. Its first word is then 0, or the address of another block.
    void (*visit)(struct python_blocks_scan *scan, uintptr_t block, uint32_t size);
};

enum { PYTHON_BLOCKS_STEP = 16, PYTHON_BLOCKS_LARGEST = 512 };

SERVER_ONLY static inline uint64_t python_blocks_bit(uint32_t size) {
    return size <= PYTHON_BLOCKS_LARGEST ? UINT64_C(1) << size / PYTHON_BLOCKS_STEP : 0;
}

// `type` is any type that is ready and stays alive. False if Python uses neither allocator. It may
// yield.
SERVER_ONLY bool python_blocks_scan(struct python_blocks_scan *scan, uintptr_t type);
