// The tool's arenas. Their allocators never return NULL: when memory runs out, the tool fails.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/support/buffer.h"

// The arena that lasts until the tool exits.
struct arena *memory_lasting(void);

// Text, and an empty buffer, in that arena.
#define memory_format(...) arena_format(memory_lasting(), __VA_ARGS__)
#define MEMORY_BUFFER ((struct buffer){.allocator = &memory_lasting()->allocator})

// Starts another, for work whose memory arena_release will give back.
void memory_start(struct arena *arena);
