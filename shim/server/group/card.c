#include "shim/server/group/card.h"

#include "shim/base/clock.h"
#include "shim/process/self.h"

#include <fnmatch.h>
#include <stdio.h>

// The CPU time that a fork, an exec and the loader may take between them.
#define LOADING_TIME (10 * MILLISECOND)

// With what entrypoint scripts commonly leave running beside the application.
static const char *const wrappers[] = {
    "sh",        "[abdkz]sh", "[bd]ash",     "mksh",      "fish",    "busybox", "-*sh",
    "tini*",     "dumb-init", "docker-init", "catatonit", "runsv*",  "s6-*",    "supervisord",
    "su",        "sudo",      "runuser",     "setpriv",   "su-exec", "gosu",    "unshare",
    "nsenter",   "env",       "time",        "timeout",   "flock",   "xargs",   "make",
    "pprofshim", "sleep",     "tail",        "tee",       "cat",     "logger",  "cron",
};

// The process that had a past at load. Its forks have none.
static uint64_t identity_with_past;

void card_prepare(void) {
    if (clock_cpu(CLOCK_PROCESS_CPUTIME_ID) > LOADING_TIME)
        identity_with_past = self.identity;
}

struct card card_own(void) {
    struct card card = {.identity = self.identity,
                        .pid = self.id,
                        .started = self.started,
                        .has_past = self.identity == identity_with_past};
    snprintf(card.name, sizeof card.name, "%s", self.name);
    return card;
}

bool card_is_wrapper(const struct card *card) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (fnmatch(wrappers[i], card->name, 0) == 0)
            return true;
    return false;
}
