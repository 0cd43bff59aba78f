#include "shim/group/process_info.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"

#include <string.h>
#include <sys/stat.h>

// The CPU time that a fork, an exec and the loader may take between them.
#define LOADING_TIME (10 * MILLISECOND)

// Programs that start the application, and those that entrypoint scripts leave running beside it.
static const char wrappers[][12] = {
    "sh",     "ash",      "ksh",       "zsh",         "bash",      "dash",        "mksh",
    "fish",   "busybox",  "tini",      "tini-static", "dumb-init", "docker-init", "catatonit",
    "runsv",  "runsvdir", "su",        "sudo",        "runuser",   "setpriv",     "su-exec",
    "gosu",   "unshare",  "nsenter",   "env",         "time",      "timeout",     "flock",
    "xargs",  "make",     "pprofshim", "sleep",       "tail",      "tee",         "cat",
    "logger", "cron",
};

static SERVER_STATE int64_t group_pid;
static bool is_wrapper;
static uint64_t identity_that_ran; // a fork has another identity, and its clock starts at zero

void process_info_prepare(void) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        is_wrapper |= strcmp(wrappers[i], self.name + (self.name[0] == '-')) == 0;
    is_wrapper |= strncmp(self.name, "s6-", strlen("s6-")) == 0;
    if (clock_cpu(CLOCK_PROCESS_CPUTIME_ID) > LOADING_TIME)
        identity_that_ran = self.identity;
}

bool process_info_is_wrapper(void) {
    return is_wrapper;
}

void process_info_keep_pid(int64_t pid) {
    group_pid = pid;
}

// A fork that can't read /proc, as after a chroot, is taken to be in its parent's namespace.
static uint64_t find_pid_namespace(void) {
    static SERVER_STATE bool has_looked;
    static uint64_t inode;
    struct stat status;
    if (!has_looked && stat("/proc/self/ns/pid", &status) == 0)
        inode = status.st_ino;
    has_looked = true;
    return inode;
}

struct process_info process_info_own(void) {
    struct process_info info = {.identity = self.identity,
                                .pid = group_pid ? group_pid : self.id,
                                .local_pid = self.id,
                                .pid_namespace = find_pid_namespace(),
                                .started = self.started,
                                .is_wrapper = is_wrapper,
                                .ran_before_exec = self.identity == identity_that_ran,
                                .has_default_address = settings.has_default_address};
    memcpy(info.name, self.name, strnlen(self.name, sizeof info.name - 1));
    return info;
}

size_t process_info_labels(const struct process_info *info,
                           struct profile_label labels[PROCESS_INFO_MAX_LABELS]) {
    labels[0] = (struct profile_label){"pid", .number = info->pid};
    labels[1] = (struct profile_label){"process", .text = info->name};
    return 2;
}
