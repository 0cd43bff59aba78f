// Answers already given, so that a scraper's next request opens no file.
//
// It holds two generations of a fixed size. The older is freed when the newer is full, or has
// served a few dozen reports; whatever is still being asked for has been copied forward by then.
// Nothing here yields, and answers are copied in and out, so no task ever holds a pointer into it.
#pragma once

#include "shim/symbols/symbols.h"
#include "shim/symbols/texts.h"

// Fills in the answer to `query`, with memory from `texts`. `variant` tells apart different
// questions about one address. False if it is not known.
SERVER_ONLY bool cache_find(struct symbols_query *query, unsigned variant, struct texts *texts);

SERVER_ONLY void cache_add(const struct symbols_query *query, unsigned variant);

SERVER_ONLY void cache_note_report(void);
