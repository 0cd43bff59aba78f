// The tool's arenas. Their allocators never return NULL: when memory runs out, the tool fails.
#pragma once

#include "shim/base/memory/arena.h"

// The most that one arena may hold.
#define MEMORY_LIMIT (2 * GIB)

// The arena that lasts until the tool exits.
struct arena *memory_lasting(void);

// What a failure for want of memory will name, or NULL.
void memory_set_subject(const char *path);

// Starts another, for work whose memory arena_release will give back.
void memory_start(struct arena *arena);
