// Answers already given, so that a scraper's next request opens no file.
//
// It grows to a fixed size and stays near it: when it is full, all but the answers longest unused
// are copied to a new generation, and the old one is freed at once.
// Nothing here yields, and answers are copied in and out, so no task ever holds a pointer into it.
#pragma once

#include "shim/symbols/symbols.h"
#include "shim/symbols/text.h"

// Fills in the answer to `query`, with memory from `texts`. `variant` tells apart different
// questions about one address. False if it is not known.
SERVER_ONLY bool cache_find(struct symbols_query *query, unsigned variant, struct intern *texts);

SERVER_ONLY void cache_add(const struct symbols_query *query, unsigned variant);
