// The programs that have this address, but can't join the group. Their own stderr may be lost, so
// the leader's index names them. They try again each second, and are forgotten when they stop.
#pragma once

#include "shim/group/admission.h"

enum { SHUT_OUT_MAX = 8 };

// `info` comes from any local user, and is only ever shown as text.
SERVER_ONLY void shut_out_note(const struct process_info *info, enum admission reason);

// Fills in a sentence for each, and returns how many.
SERVER_ONLY size_t shut_out_list(struct arena *arena, const char *sentences[SHUT_OUT_MAX]);
