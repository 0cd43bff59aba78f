// What samples have worked out about code objects, so that the next one need not.
//
// An entry's key is a hash that includes how many code objects have died at that address. So an
// object never finds the entries of one that lay there before. Any thread reads and writes, even in
// a signal handler, and nobody waits. A new entry replaces whichever had its place.
#pragma once

#include "shim/runtimes/python/python.h"

// Starts counting the deaths of code objects, by wrapping the deallocator of their type.
SIGNAL_SAFE void python_cache_start(void);

// Tells a live code object from every other, past or present. It is 0 while deaths may be missed,
// and then nothing is kept or found.
SIGNAL_SAFE uint64_t python_cache_identify(struct peek *peek, uintptr_t code);

enum python_fact { PYTHON_FUNCTION, PYTHON_LINE, PYTHON_CHECKPOINT, PYTHON_FACTS };

// A code object may have many facts of one kind, each with a number.
SIGNAL_SAFE static inline uint64_t python_cache_key(uint64_t identity, enum python_fact fact,
                                                    uint64_t number) {
    return identity ? hash_word(identity, number * PYTHON_FACTS + fact) : 0;
}

SIGNAL_SAFE bool python_cache_find(uint64_t key, uint64_t *value);
SIGNAL_SAFE void python_cache_keep(uint64_t key, uint64_t value);
