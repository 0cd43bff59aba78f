// How a leader and a member come to accept each other. Any local user can reach the group's socket,
// or take its name, so the checks run both ways.
//
// Each side must be trusted (peer.h), or prove that it has the group's secret, which the leader
// gives to those it admits and which forked children inherit. Each must then prove that it has the
// same token and https settings. Only a side that passed the first check gets to see that proof.
#pragma once

#include "shim/group/roster.h"

enum admission {
    ADMISSION_BROKEN, // the other side went away, or did not keep to the protocol
    ADMISSION_GRANTED,
    ADMISSION_STRANGER,
    ADMISSION_OTHER_GUARD,
};

// At load, with the port's token, which may be empty. Makes the secret that this process and its
// forks have until they join another's group.
HOOK_SAFE void admission_prepare(const char *token, size_t token_size);

// The leader's side, which fills in the member's info.
SERVER_ONLY bool admission_grant(struct member *member, bool is_trusted);

// The member's side. Once granted, `leader` is filled in, and the group's changes to the settings
// are in force here.
SERVER_ONLY enum admission admission_seek(struct channel *channel, struct process_info *leader);
