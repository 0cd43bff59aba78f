// The secret that guards every route, if one is set. A forked child keeps it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>

// The value of WWW-Authenticate in a 401. It makes a browser ask.
#define TOKEN_CHALLENGE "Basic realm=\"pprofshim\", charset=\"UTF-8\""

enum { TOKEN_LONGEST = 4096 };

// Called once, at load, with PPROF_TOKEN and PPROF_TOKEN_FILE; NULL is unset. On failure it
// leaves a line in `reason`, which never holds the token, and no request is admitted.
bool token_set_up(const char *token, const char *path, char *reason, size_t reason_size);

SERVER_ONLY bool token_is_required(void);

// For the processes of a group to prove that they share it; never to be sent. Empty if none.
HOOK_SAFE const char *token_secret(size_t *size);

// True if this value of Authorization, trimmed or NULL, carries the token as a Bearer token or as
// the Basic password. The time taken tells nothing about the token.
SERVER_ONLY bool token_admits(const char *authorization);
