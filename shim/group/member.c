#include "shim/group/member.h"

#include "encoder/pprof.h"
#include "shim/base/memory/pages.h"
#include "shim/group/names.h"
#include "shim/group/question.h"
#include "shim/process/threads/server_thread.h"

#include <stdalign.h>
#include <string.h>

// More than a leader's connections can ask at once.
enum { MAX_CALLS = 512 };

// A question from the leader that is being answered.
struct call {
    struct call *next;
    struct channel *channel; // NULL once the leader is gone
    struct task *task;
    uint64_t id;
    struct task *finisher; // set if the process is about to exit or exec, so it must answer at once
    bool is_granted;
    struct shares_grant grant;
    struct question question;
    size_t details_size;
    alignas(max_align_t) char details[];
};

static SERVER_STATE struct call *calls;
static SERVER_STATE struct channel *_Atomic to_leader;
static SERVER_STATE size_t call_count;
static SERVER_STATE _Atomic int timed_count;
static SERVER_STATE _Atomic bool has_been_timed;

static bool send_frame(struct call *call, enum channel_kind kind, const char *bytes, size_t size) {
    return call->channel && channel_send(call->channel, kind, call->id, bytes, size) &&
           channel_drain(call->channel);
}

static bool send_parts(struct call *call, enum channel_kind last, const char *bytes, size_t size) {
    for (; size > CHANNEL_LARGEST_FRAME; size -= CHANNEL_LARGEST_FRAME) {
        if (!send_frame(call, CHANNEL_PART, bytes, CHANNEL_LARGEST_FRAME))
            return false;
        bytes += CHANNEL_LARGEST_FRAME;
    }
    return send_frame(call, last, bytes, size);
}

static bool send_ahead(void *call, const void *bytes, size_t size) {
    return send_parts(call, CHANNEL_PART, bytes, size);
}

// The leader answers when every process has asked, has left or has been given up.
static struct shares_grant demand_share(void *argument, const struct shares_demand *demand) {
    struct call *call = argument;
    if (!call->finisher && send_frame(call, CHANNEL_DEMAND, (const char *)demand, sizeof *demand))
        while (!call->is_granted && call->channel && !call->finisher)
            task_pause(NEVER);
    return call->is_granted ? call->grant : shares_grant_unasked(call->question.limits);
}

// A process's clocks pass to the parent that reaps it, or to the program that it execs. So one that
// is ending takes off all that is on them. A new one adds whatever it found there and can't show.
static void report_time(struct call *call, struct totals_span span) {
    if (!span.is_read)
        return;
    if (call->finisher)
        span.to = totals_read_time();
    struct totals_time time = totals_time_in(span);
    if (call->finisher)
        time.children -= span.to.host + span.to.own + span.to.children;
    if (call->question.is_new) {
        time.own += span.from.own;
        time.children += span.from.children + (call->question.since_start ? 0 : span.from.host);
    }
    send_frame(call, CHANNEL_TIME, (const char *)&time, sizeof time);
}

static void answer_call(void *argument) {
    struct call *call = argument;
    struct arena arena;
    arena_start(&arena);
    struct question_work work = {&arena, send_ahead, demand_share, .context = call};
    question_answer(&work, &call->question, call->details, call->details_size);
    // A script may run thousands of commands in one profile. Those with no samples say nothing.
    if (!work.refusal && work.profile && !(call->finisher && work.profile->sample_count == 0))
        pprof_write_member(&work.bytes, work.profile);
    report_time(call, work.span);
    const char *refusal = arena.allocator.failed ? QUESTION_NO_MEMORY : work.refusal;
    if (refusal)
        send_frame(call, CHANNEL_REFUSAL, refusal, strlen(refusal));
    else
        send_parts(call, CHANNEL_END, work.bytes.bytes, work.bytes.size);
    arena_release(&arena);

    struct call **link = &calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    call_count--;
    timed_count -= question_wait(&call->question) > 0;
    if (call->finisher)
        task_wake(call->finisher);
    pages_unmap(call, sizeof *call + call->details_size);
}

static bool start_call(struct channel *channel, const struct channel_frame *message) {
    if (message->size < sizeof(struct question) || call_count == MAX_CALLS)
        return false;
    size_t details_size = message->size - sizeof(struct question);
    struct call *call = pages_map(sizeof *call + details_size, PAGES_NOT_INHERITED);
    if (!call)
        return false;
    *call = (struct call){calls, channel, task_start(answer_call, call), message->call,
                          .details_size = details_size};
    if (!call->task) {
        pages_unmap(call, sizeof *call + details_size);
        return false;
    }
    memcpy(&call->question, message->bytes, sizeof call->question);
    memcpy(call->details, message->bytes + sizeof call->question, details_size);
    calls = call;
    call_count++;
    timed_count += question_wait(&call->question) > 0;
    has_been_timed = has_been_timed || timed_count > 0;
    return true;
}

static void hurry_call(uint64_t id) {
    for (struct call *call = calls; call; call = call->next)
        if (call->channel && call->id == id)
            task_hurry(call->task);
}

static void grant_call(const struct channel_frame *message) {
    for (struct call *call = calls; call; call = call->next) {
        if (call->channel && call->id == message->call && message->size == sizeof call->grant) {
            memcpy(&call->grant, message->bytes, sizeof call->grant);
            call->is_granted = true;
            task_wake(call->task);
        }
    }
}

bool member_tell_leader(enum channel_kind kind, uint64_t call, const void *bytes, size_t size) {
    return to_leader && channel_send(to_leader, kind, call, bytes, size);
}

bool member_has_leader(void) {
    return to_leader;
}

// The task that receives does the writing.
void member_flush(int64_t deadline) {
    while (to_leader && to_leader->outgoing.size > 0 && clock_now() < deadline)
        task_pause(clock_now() + MILLISECOND);
}

void member_run(struct channel *channel) {
    to_leader = channel;
    lookup_set_delegate(names_ask_leader);
    for (struct channel_frame message; channel_receive(channel, &message, NEVER); task_pace()) {
        if (message.kind == CHANNEL_ASK && !start_call(channel, &message))
            channel_send(channel, CHANNEL_REFUSAL, message.call, QUESTION_NO_MEMORY,
                         strlen(QUESTION_NO_MEMORY));
        else if (message.kind == CHANNEL_HURRY)
            hurry_call(message.call);
        else if (message.kind == CHANNEL_GRANT)
            grant_call(&message);
        else if (message.kind == CHANNEL_PING)
            channel_send(channel, CHANNEL_PONG, 0, NULL, 0);
        else if (message.kind == CHANNEL_NAMES)
            names_on_reply(&message);
        else if (message.kind == CHANNEL_GIVE_WAY)
            server_thread_leave_for_host();
    }
    to_leader = NULL;
    lookup_set_delegate(NULL);
    names_on_reply(NULL);
    for (struct call *call = calls; call; call = call->next) {
        call->channel = NULL;
        task_hurry(call->task);
        task_wake(call->task);
    }
}

bool member_has_been_timed(void) {
    return has_been_timed;
}

int member_timed_count(void) {
    return timed_count;
}

void member_hurry_all(void) {
    for (struct call *call = calls; call; call = call->next) {
        if (question_wait(&call->question) > 0 && !call->finisher) {
            call->finisher = task_current();
            task_hurry(call->task);
            task_wake(call->task);
        }
    }
}
