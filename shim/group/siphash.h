// SipHash-2-4, by Aumasson and Bernstein: a hash that can't be forged without its key.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>
#include <stdint.h>

struct siphash_key {
    uint64_t words[2];
};

SIGNAL_SAFE uint64_t siphash(struct siphash_key key, const void *bytes, size_t size);
