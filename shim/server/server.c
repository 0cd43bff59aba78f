// Decides, for as long as the process lives, whether it holds the port or follows the one that
// does.
#include "shim/server/server.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/group/admission.h"
#include "shim/group/departed.h"
#include "shim/group/leader.h"
#include "shim/group/lost.h"
#include "shim/group/member.h"
#include "shim/group/peer.h"
#include "shim/group/rendezvous.h"
#include "shim/process/self.h"
#include "shim/report/history/timeline.h"
#include "shim/server/listener.h"
#include "shim/server/routes/routes.h"
#include "shim/server/socket_owner.h"
#include "shim/server/tls.h"
#include "shim/server/token.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The pause between attempts doubles from the first of these to the second. A failure is logged
// only once it has lasted that long, since a change of leader causes brief ones.
#define FIRST_PAUSE MILLISECOND
#define LONGEST_PAUSE SECOND
// When the leader goes, a poor successor waits this long for each drawback, so that a better one
// wins. Being a wrapper counts as one, and being an unprivileged member of root's group as two.
#define ELECTION_DELAY (10 * MILLISECOND)
#define REJOIN_PAUSE (2 * MILLISECOND)
// A new leader lets its first clients wait until the old one's members have stopped arriving.
#define REJOIN_QUIET_TIME (20 * MILLISECOND)
#define LONGEST_REJOIN_WAIT (500 * MILLISECOND)
#define ADMISSION_TIMEOUT (250 * MILLISECOND)
#define QUESTION_TIMEOUT (5 * MILLISECOND)
// A child that has used less exits at once, even if it has not joined a profile in progress.
#define LEAST_REPORTED_CPU_TIME MILLISECOND
// How often an exit looks whether the requests have been answered.
#define FINISH_PAUSE (200 * MICROSECOND)

#define ONE_OFF_TIME (5 * SECOND)

#define COMPLAINT "can't serve on %s (PPROF_ADDR): %s"

enum { ATTEMPTS_AT_LOAD = 4 };

static SERVER_STATE struct descriptor port, rendezvous;
static SERVER_STATE struct channel to_leader;
static SERVER_STATE enum rendezvous_role role;
static SERVER_STATE struct task *serving_task; // runs keep_serving
static SERVER_STATE int64_t may_lead_after;
static SERVER_STATE bool is_leading, is_finishing, has_stood_down;
static SERVER_STATE _Atomic bool has_met_leader, is_born_in_profile;

// A forked child inherits these, so it does not log its parent's complaint again.
static bool has_begun, has_complained;

static bool is_in_unit, is_started_by_systemd;

bool server_prepare(void) {
    if (settings.address.kind == ADDRESS_OFF || settings.has_bad_guard)
        return false;
    const char *first_process = getenv("SYSTEMD_EXEC_PID"); // since systemd 248
    is_in_unit = getenv("INVOCATION_ID");
    is_started_by_systemd =
        is_in_unit &&
        (first_process ? strtol(first_process, NULL, 10) == self.id : KERNEL(getppid) == 1);
    const char *failure = address_resolve(&settings.address);
    if (failure) {
        log_error("PPROF_ADDR=\"%.200s\": %s; not serving", settings.address_text, failure);
        return false;
    }
    char reason[400];
    if (!token_set_up(settings.token, settings.token_file, reason, sizeof reason) ||
        !tls_set_up(settings.tls_cert, settings.tls_key, reason, sizeof reason)) {
        log_error("%s; not serving", reason);
        return false;
    }
    size_t token_size;
    const char *token = token_secret(&token_size);
    admission_prepare(token, token_size);
    return true;
}

static void complain(const char *reason) {
    if (!has_complained && !log_drop_postponed())
        log_error(COMPLAINT, settings.address.text, reason);
    has_complained = true;
}

static void back_off(int64_t *pause) {
    task_pause(clock_now() + *pause);
    *pause = *pause < LONGEST_PAUSE / 2 ? *pause * 2 : LONGEST_PAUSE;
}

// 0 if the port is open, or now has been.
static int open_port(void) {
    if (descriptor_number(&port) >= 0)
        return 0;
    descriptor_close(&port);
    int error = listener_open(&port);
    if (error)
        return error;
    log_drop_postponed();
    listener_announce(&port);
    return 0;
}

static void serve_client(struct connection *connection) {
    exchange_run(connection, routes_answer);
}

static void accept_clients(void) {
    if (is_finishing)
        task_pause(clock_now() + FIRST_PAUSE);
    else if (task_wait(&port, POLLIN, NEVER) && !is_finishing && descriptor_number(&port) >= 0)
        connection_accept(&port, serve_client);
}

static void take_in_members(void *unused) {
    (void)unused;
    leader_run(&rendezvous);
    is_leading = false;
    task_wake(serving_task);
}

static void let_members_rejoin(void) {
    int64_t end = clock_now() + LONGEST_REJOIN_WAIT;
    size_t count;
    do {
        count = roster_count();
        task_sleep(clock_now() + REJOIN_QUIET_TIME);
    } while (roster_count() > count && clock_now() < end);
}

static void lead(void) {
    int error = open_port();
    socket_owner_outer_root(); // now, in case the program goes on to chroot
    // A worker may lack the right to this address, which another member has. So it steps down,
    // once.
    if (error == EACCES && !has_stood_down && !has_complained) {
        has_stood_down = true;
        descriptor_close(&rendezvous);
        task_sleep(clock_now() + LONGEST_PAUSE);
        return;
    }
    is_leading = task_start_small(take_in_members, NULL);
    if (has_met_leader)
        let_members_rejoin();
    for (int64_t pause = FIRST_PAUSE; is_leading;) {
        if (!(error = open_port())) {
            pause = FIRST_PAUSE;
            accept_clients();
            continue;
        }
        if (pause == LONGEST_PAUSE)
            complain(libc_error_text(error));
        back_off(&pause);
    }
    descriptor_close(&port);
    descriptor_close(&rendezvous);
}

// For a process that can't be in the group. `obstacle` says why, or is NULL.
static void serve_alone(const char *obstacle, bool is_quiet) {
    int error = open_port();
    if (!error)
        socket_owner_outer_root(); // as in lead
    if (error == EADDRINUSE && is_quiet) {
        if (!process_info_is_wrapper() && !has_complained)
            log_postpone(COMPLAINT, settings.address.text, obstacle);
        return;
    }
    if (error == EADDRINUSE && obstacle)
        complain(obstacle);
    else if (error)
        complain(libc_error_text(error));
    while (descriptor_number(&port) >= 0)
        accept_clients();
    descriptor_close(&port);
}

// A command that root runs inside a container inherits the service's settings, and was never meant
// to serve. So it says nothing unless it turns out to last, or to be a service.
static bool may_be_one_off_command(void) {
    return KERNEL(geteuid) == 0 && !is_started_by_systemd &&
           (process_info_is_wrapper() ||
            (!is_in_unit && clock_now() - self.started < ONE_OFF_TIME));
}

static enum admission follow(void) {
    struct process_info info;
    enum admission admission = admission_seek(&to_leader, &info);
    struct ucred leader = to_leader.peer;
    has_met_leader = true;
    if (admission == ADMISSION_GRANTED) {
        log_drop_postponed();
        member_run(&to_leader);
        lost_note(&info, clock_now(), LOST_LEADER);
    }
    channel_close(&to_leader);
    if (admission == ADMISSION_GRANTED) {
        int64_t drawbacks =
            process_info_is_wrapper() + 2 * (leader.uid == 0 && KERNEL(geteuid) != 0);
        may_lead_after = clock_now() + drawbacks * ELECTION_DELAY;
    } else if (admission != ADMISSION_BROKEN) {
        char obstacle[160];
        snprintf(obstacle, sizeof obstacle,
                 "it is in use by process %d, %s; give each service an address of its own",
                 leader.pid,
                 admission == ADMISSION_STRANGER ? "of another user"
                                                 : "which has other token or https settings");
        serve_alone(obstacle, admission == ADMISSION_STRANGER && may_be_one_off_command());
    }
    return admission;
}

static enum rendezvous_role find_role(void) {
    for (; clock_now() < may_lead_after; task_pause(clock_now() + REJOIN_PAUSE))
        if (rendezvous_try(&to_leader, NULL) == RENDEZVOUS_MEMBER)
            return RENDEZVOUS_MEMBER;
    return rendezvous_try(&to_leader, &rendezvous);
}

static void keep_serving(void *unused) {
    (void)unused;
    for (int64_t pause = FIRST_PAUSE;; role = find_role()) {
        enum admission admission = role == RENDEZVOUS_MEMBER ? follow() : ADMISSION_BROKEN;
        if (admission == ADMISSION_GRANTED) {
            pause = FIRST_PAUSE;
            continue;
        }
        if (role == RENDEZVOUS_LEADER) {
            lead();
            pause = FIRST_PAUSE;
        } else if (admission != ADMISSION_BROKEN) {
            pause = LONGEST_PAUSE;
        } else if (role == RENDEZVOUS_ALONE || pause == LONGEST_PAUSE) {
            serve_alone(NULL, false);
        }
        back_off(&pause);
    }
}

// Opens the port, or logs why not, before the host's main begins. It tries a few times, since a
// dying leader closes the group's socket a moment before the port.
static void open_port_at_load(void) {
    int error = open_port();
    for (int attempt = 1; error == EADDRINUSE && attempt < ATTEMPTS_AT_LOAD; attempt++) {
        task_pause(clock_now() + FIRST_PAUSE);
        error = open_port();
    }
    if (error)
        complain(libc_error_text(error));
}

// If the leader refuses us, that is best logged by the host's thread at load: the server thread may
// have no right to open stderr, and the program may soon replace it. So a service waits briefly at
// load for the leader's answer, as does any process that is likely to be refused.
static void await_admission_at_load(void) {
    if ((may_be_one_off_command() && process_info_is_wrapper()) ||
        (!is_started_by_systemd && peer_is_related(peer_credentials(&to_leader.socket))))
        return;
    for (int64_t end = clock_now() + ADMISSION_TIMEOUT; !has_met_leader && clock_now() < end;)
        task_pause(clock_now() + FIRST_PAUSE);
}

bool server_begin(void) {
    bool is_at_load = !has_begun;
    has_begun = true;
    timeline_begin();
    role = rendezvous_try(&to_leader, &rendezvous);
    if (is_at_load && (role == RENDEZVOUS_LEADER || role == RENDEZVOUS_ALONE))
        open_port_at_load();
    if ((serving_task = task_start_small(keep_serving, NULL))) {
        if (is_at_load && role == RENDEZVOUS_MEMBER)
            await_admission_at_load();
        return role == RENDEZVOUS_MEMBER && !has_complained;
    }
    complain(libc_error_text(ENOMEM));
    channel_close(&to_leader);
    descriptor_close(&port);
    descriptor_close(&rendezvous);
    return false;
}

static bool has_open_requests(void) {
    return connection_busy_count() > 0 || member_timed_count() > 0;
}

void server_after_fork(bool is_in_profile) {
    is_born_in_profile = is_in_profile;
}

// On a busy machine, a child can do all its work before its server thread has joined the group.
static bool is_missing_from_profile(void) {
    return is_born_in_profile && !has_met_leader &&
           clock_cpu(CLOCK_PROCESS_CPUTIME_ID) >= LEAST_REPORTED_CPU_TIME;
}

bool server_has_unfinished_work(void) {
    return has_open_requests() || departed_has_archive() || is_missing_from_profile();
}

// The leader's question follows its verdict at once, if the profile is still open.
static void await_question(void) {
    int64_t end = clock_now() + ADMISSION_TIMEOUT;
    while (!has_met_leader && role == RENDEZVOUS_MEMBER && clock_now() < end)
        task_pause(clock_now() + FINISH_PAUSE);
    end = clock_now() + QUESTION_TIMEOUT;
    while (!member_has_been_timed() && clock_now() < end)
        task_pause(clock_now() + FINISH_PAUSE);
}

void server_finish(void) {
    if (is_born_in_profile)
        await_question();
    is_born_in_profile = false;
    is_finishing = true;
    while (has_open_requests()) {
        connection_hurry_all();
        member_hurry_all();
        task_pause(clock_now() + (connection_busy_count() > 0 ? FINISH_PAUSE : QUESTION_TIMEOUT));
    }
    departed_send_archive();
    is_finishing = false;
}
