#include "shim/server/group/card.h"

#include "shim/base/clock.h"
#include "shim/process/self.h"

#include <string.h>

// The CPU time that a fork, an exec and the loader may take between them.
#define LOADING_TIME (10 * MILLISECOND)

// With what entrypoint scripts commonly leave running beside the application.
static const char wrappers[][12] = {
    "sh",     "ash",      "ksh",       "zsh",         "bash",      "dash",        "mksh",
    "fish",   "busybox",  "tini",      "tini-static", "dumb-init", "docker-init", "catatonit",
    "runsv",  "runsvdir", "su",        "sudo",        "runuser",   "setpriv",     "su-exec",
    "gosu",   "unshare",  "nsenter",   "env",         "time",      "timeout",     "flock",
    "xargs",  "make",     "pprofshim", "sleep",       "tail",      "tee",         "cat",
    "logger", "cron",
};

static bool is_wrapper;
static uint64_t identity_with_past; // the forks of that process have none

void card_prepare(void) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        is_wrapper |= strcmp(wrappers[i], self.name + (self.name[0] == '-')) == 0;
    is_wrapper |= strncmp(self.name, "s6-", strlen("s6-")) == 0;
    if (clock_cpu(CLOCK_PROCESS_CPUTIME_ID) > LOADING_TIME)
        identity_with_past = self.identity;
}

struct card card_own(void) {
    struct card card = {.identity = self.identity,
                        .pid = self.id,
                        .started = self.started,
                        .is_wrapper = is_wrapper,
                        .has_past = self.identity == identity_with_past};
    memcpy(card.name, self.name, strnlen(self.name, sizeof card.name - 1));
    return card;
}

size_t card_labels(const struct card *card, struct profile_label labels[CARD_MAX_LABELS]) {
    labels[0] = (struct profile_label){"pid", .number = card->pid};
    labels[1] = (struct profile_label){"process", .text = card->name};
    return 2;
}
