// Reads each build's symbols once in a group, not once in each process.
//
// A member sends the addresses that it can't name to the leader, which names them if it has the
// same build loaded from the same path. Otherwise it passes them to the first member that asked
// about that build: the leader is often a shell, and its 200 workers must not all read the same
// debug information at once. Each process reads only its own files for this. If no answer comes,
// the member reads the files itself.
#pragma once

#include "shim/group/channel.h"
#include "shim/process/modules.h"
#include "shim/symbols/lookup.h"

enum { NAMES_MAX_ADDRESSES = 2000 };

// The details of QUESTION_NAMES. Only `count` of the offsets are sent.
struct names_request {
    struct names_build {
        uint8_t id[MODULE_BUILD_ID_MAX];
        uint64_t path_hash, variant;
    } build;
    uint64_t address_hint; // where the asker has it, as its relatives do
    uint64_t count;
    uint64_t offsets[NAMES_MAX_ADDRESSES];
};

// In a member, for lookup_set_delegate.
SERVER_ONLY lookup_delegate names_ask_leader;

// In a member: sends the leader a request, and appends its reply. False if that is not whole by the
// deadline.
SERVER_ONLY bool names_call(enum channel_kind kind, const void *request, size_t size,
                            struct buffer *reply, int64_t deadline);

// This process's module with a build id, or NULL. Another process has that build at `address_hint`.
SERVER_ONLY const struct module *names_find_build(struct arena *arena,
                                                  const uint8_t id[MODULE_BUILD_ID_MAX],
                                                  uintptr_t address_hint);

// In a member: takes a part of the leader's reply, or NULL when the leader has gone.
SERVER_ONLY void names_on_reply(const struct channel_frame *message);

// Appends the answer to a request, which is not trusted; nothing if this process lacks that build.
SERVER_ONLY void names_answer(struct arena *arena, const void *request, size_t size,
                              struct buffer *out);
