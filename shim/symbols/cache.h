// Answers already given, so that a scraper's next request opens no file.
//
// The key is a module's serial, which is never reused, so a library can't get another's names.
// The cache grows to a fixed size and stays near it: when it is full, all but the least recently
// used answers are copied to a new generation, and the old one is freed at once.
// Only the server thread uses it, and nothing here yields.
#pragma once

#include "shim/symbols/symbols.h"
#include "shim/symbols/text.h"

// The answer for an address, or NULL. It is valid until the next change to the cache, and so until
// the next yield. `variant` tells apart different questions about one address.
SERVER_ONLY const struct symbols_query *cache_peek(const struct module *module, uintptr_t address,
                                                   unsigned variant);

// Copies the answer into `query`, with memory from `texts`. False if there is none.
SERVER_ONLY bool cache_find(struct symbols_query *query, unsigned variant, struct intern *texts);

SERVER_ONLY void cache_add(const struct symbols_query *query, unsigned variant);

// Frees the answers for modules that have left the module table, once they are a quarter of all.
SERVER_ONLY void cache_drop_stale(void);
