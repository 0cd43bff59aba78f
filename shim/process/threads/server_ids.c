#include "shim/process/threads/server_ids.h"

#include "shim/base/io/file.h"
#include "shim/base/local.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

// A host that gives up root loses capabilities, which one cheap call shows. While it keeps them
// all, it can take back any ids, so /proc is read only before work, and no more often than this.
#define LOOK_INTERVAL (20 * MILLISECOND)

enum { CAPABILITIES_VERSION = 0x20080522, MAX_GROUPS = 256 };
enum { REAL_ID, EFFECTIVE_ID, SAVED_ID, ID_KINDS };

// As capget has them: the lower 32, and the upper.
struct capabilities {
    struct {
        uint32_t effective, permitted, inheritable;
    } halves[2];
};

struct ids {
    uint32_t users[ID_KINDS], groups[ID_KINDS];
    uint32_t extra_count, extra_groups[MAX_GROUPS]; // the count goes on when the array is full
};

struct identity {
    struct capabilities capabilities;
    struct ids ids;
    bool has_ids; // /proc has given them
};

static const struct thread *_Atomic model;
static SERVER_STATE struct identity own, hosts;
static SERVER_STATE int64_t next_look;

// Set from when we have a capability, or start with several ids, until we find that we have no
// capability and one id. Even without one, a thread can choose among its real, effective and saved.
static bool may_change;

static bool read_capabilities(pid_t id, struct capabilities *found) {
    *found = (struct capabilities){0};
    return KERNEL(capget, (&(uint32_t[]){CAPABILITIES_VERSION, (uint32_t)id}), found) == 0;
}

static void set_capabilities(const struct capabilities *wanted) {
    KERNEL(capset, (&(uint32_t[]){CAPABILITIES_VERSION, 0}), wanted);
}

static uint64_t permitted(const struct capabilities *of) {
    return (uint64_t)of->halves[1].permitted << 32 | of->halves[0].permitted;
}

// Gives how many numbers follow, if `line` has this name.
static uint32_t read_numbers(const char *line, const char *name, uint32_t *numbers, size_t room) {
    if (strncmp(line, name, strlen(name)) != 0)
        return 0;
    uint32_t count = 0;
    char *end;
    for (line += strlen(name);; line = end, count++) {
        uint32_t number = (uint32_t)strtoul(line, &end, 10);
        if (end == line)
            return count;
        if (count < room)
            numbers[count] = number;
    }
}

static void read_line(const char *line, void *identity) {
    struct ids *ids = &((struct identity *)identity)->ids;
    ((struct identity *)identity)->has_ids |= read_numbers(line, "Uid:", ids->users, ID_KINDS) > 0;
    read_numbers(line, "Gid:", ids->groups, ID_KINDS);
    ids->extra_count += read_numbers(line, "Groups:", ids->extra_groups, MAX_GROUPS);
}

static void read_ids(pid_t id, struct identity *identity) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", id);
    identity->ids = (struct ids){0};
    identity->has_ids = false;
    file_each_line(path, read_line, identity);
}

static bool are_all_one(const uint32_t ids[ID_KINDS]) {
    return ids[REAL_ID] == ids[EFFECTIVE_ID] && ids[REAL_ID] == ids[SAVED_ID];
}

// A thread that has ended keeps its old ids, so another takes its place.
static pid_t model_id(void) {
    const struct thread *thread = model;
    if (thread && thread->state == THREAD_STARTED)
        return thread->id;
    for (thread = threads_first(); thread && thread->state != THREAD_STARTED;)
        thread = thread->next;
    model = thread;
    return thread ? thread->id : self.id;
}

void server_ids_model_on_caller(void) {
    model = local.thread;
}

bool server_ids_have_same_capabilities(pid_t thread) {
    struct capabilities ours, its;
    read_capabilities(0, &ours);
    read_capabilities(thread, &its);
    return memcmp(&ours, &its, sizeof ours) == 0;
}

bool server_ids_may_change(void) {
    return may_change;
}

// The host's capabilities are read before its ids. If it changes in between, we then keep the
// capabilities that it takes to follow.
bool server_ids_differ(bool has_work) {
    if (!read_capabilities(0, &own.capabilities) || permitted(&own.capabilities) ||
        getauxval(AT_SECURE))
        may_change = true;
    if (!may_change)
        return false;
    pid_t id = model_id();
    if (!read_capabilities(id, &hosts.capabilities))
        hosts.capabilities = own.capabilities;
    uint64_t ours = permitted(&own.capabilities);
    if (!next_look)
        next_look = clock_coarse() + LOOK_INTERVAL;
    if (ours && memcmp(&own.capabilities, &hosts.capabilities, sizeof own.capabilities) == 0 &&
        (!has_work || clock_coarse() < next_look))
        return false;
    next_look = clock_coarse() + LOOK_INTERVAL;
    read_ids(id, &hosts);
    read_ids((pid_t)KERNEL(gettid), &own);
    if (own.has_ids && !ours && are_all_one(own.ids.users) && are_all_one(own.ids.groups))
        may_change = false;
    return ours & ~permitted(&hosts.capabilities) ||
           (own.has_ids && hosts.has_ids && memcmp(&own.ids, &hosts.ids, sizeof own.ids) != 0);
}

// A seccomp filter may kill for these calls, so under one they are not made.
bool server_ids_follow(void) {
    const struct ids *ids = &hosts.ids;
    if (!hosts.has_ids || ids->extra_count > MAX_GROUPS || preflight_has_filter())
        return false;
    // A change of ids resets this for the whole process, to fs.suid_dumpable. The host may have set
    // or cleared it since its own change.
    long dumpable = KERNEL(prctl, PR_GET_DUMPABLE);
    struct capabilities all = own.capabilities;
    for (size_t i = 0; i < COUNT_OF(all.halves); i++)
        all.halves[i].effective = all.halves[i].permitted;
    set_capabilities(&all);
    KERNEL(setgroups, ids->extra_count, ids->extra_groups);
    KERNEL(setresgid, ids->groups[REAL_ID], ids->groups[EFFECTIVE_ID], ids->groups[SAVED_ID]);
    KERNEL(prctl, PR_SET_KEEPCAPS, true);
    KERNEL(setresuid, ids->users[REAL_ID], ids->users[EFFECTIVE_ID], ids->users[SAVED_ID]);
    KERNEL(prctl, PR_SET_KEEPCAPS, false);
    set_capabilities(&hosts.capabilities);

    read_capabilities(0, &own.capabilities);
    read_ids((pid_t)KERNEL(gettid), &own);
    bool has_followed = own.has_ids && memcmp(&own.ids, ids, sizeof *ids) == 0 &&
                        !(permitted(&own.capabilities) & ~permitted(&hosts.capabilities));
    if (dumpable == 0 || (dumpable == 1 && has_followed))
        KERNEL(prctl, PR_SET_DUMPABLE, dumpable);
    return has_followed;
}
