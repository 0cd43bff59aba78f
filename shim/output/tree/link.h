// PPROF_SUMMARY: what the processes of one tree share, and what they say to its collector.
//
// The first process to load with the setting on is the root (root.h). It starts the collector
// (collector.h), and replaces the setting's value with a link, which its descendants inherit. Each
// process then reports to the collector (reporter.h), over a channel:
//
// | A process sends                                  | The collector answers                   |
// |--------------------------------------------------|-----------------------------------------|
// | HELLO, a struct link_hello                       | VERDICT, the link's `answer`            |
// | OFFER_BUILD, a struct link_offer                 | NAMES, empty if it can't name that file |
// | PART... and END, with a link_section as the call |                                         |
// | TIME, a struct link_figures, after the sections  |                                         |
#pragma once

#include "shim/process/modules.h"
#include "shim/report/kinds/kinds.h"

#include <sys/socket.h>
#include <sys/un.h>

// Any user can list the names of abstract sockets, and connect to one or take a free one. So each
// side shows a secret, which only the tree's own environment has.
struct link {
    int64_t root; // its pid
    uint64_t name, password, answer;
};

// The tree that this process is in; zeros if it is in none.
extern struct link link_own;

HOOK_SAFE void link_create(void);

// Takes `link_own` from the environment. False if that has none.
HOOK_SAFE bool link_inherit(void);

// Puts `link_own` in the environment, or turns the setting off there if it is zeros.
HOOK_SAFE void link_export(void);

// Connects a new socket that does not block, or has it listen. Each returns it, or -errno.
SIGNAL_SAFE int link_connect(void);
HOOK_SAFE int link_listen(void);

// What `time` would report of this process and the children that it has waited for.
struct link_usage {
    int64_t user, system, children_resident;
};
SIGNAL_SAFE struct link_usage link_read_usage(void);

enum { LINK_NAME_SIZE = 32 };

struct link_hello {
    uint64_t password, identity;
    int64_t cpu; // the process's clock
    char name[LINK_NAME_SIZE];

    // The root ends the summary with a hello of its own, and waits for the collector to hang up.
    int32_t is_end, signal;
    struct link_usage usage;
};

// A module whose addresses a process would leave without names.
struct link_offer {
    uint64_t id_size;
    uint8_t id[MODULE_BUILD_ID_MAX];
    struct module_file file; // if it has no build id
    char path[1024];
};

// The first four are profiles, of what came since the last report; but the peak is whole.
enum link_section { LINK_CPU, LINK_PEAK, LINK_ALLOCS, LINK_WALL, LINK_CAVEAT };
enum { LINK_PROFILES = LINK_CAVEAT };
SERVER_ONLY const struct report_kind *link_kind(enum link_section section);

enum link_state { LINK_RUNNING, LINK_EXECS, LINK_EXITS };

// Running totals.
struct link_figures {
    int64_t cpu_at_load, cpu; // the process's clock, which runs on through an exec
    int64_t own_cpu;          // of our thread
    int64_t resident;         // at its highest
    int32_t state, signal;
};
