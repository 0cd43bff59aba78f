#include "shim/group/member.h"

#include "encoder/pprof.h"
#include "shim/base/memory/pages.h"
#include "shim/group/names.h"
#include "shim/group/question.h"
#include "shim/process/threads/server_thread.h"

#include <stdalign.h>
#include <string.h>

// More than a leader's connections can ask at once.
enum { MAX_JOBS = 512 };

struct job {
    struct job *next;
    struct channel *channel; // NULL once the leader is gone
    struct task *task;
    uint64_t call;
    bool is_last_word; // this process is leaving
    bool is_granted;
    struct shares_grant grant;
    struct question question;
    size_t details_size;
    alignas(max_align_t) char details[];
};

static SERVER_STATE struct job *jobs;
static SERVER_STATE struct channel *_Atomic to_leader;
static SERVER_STATE size_t job_count;
static SERVER_STATE _Atomic int timed_count;

static bool send_frame(struct job *job, enum channel_kind kind, const char *bytes, size_t size) {
    return job->channel && channel_send(job->channel, kind, job->call, bytes, size) &&
           channel_drain(job->channel);
}

static bool send_parts(struct job *job, enum channel_kind last, const char *bytes, size_t size) {
    for (; size > CHANNEL_LARGEST_FRAME; size -= CHANNEL_LARGEST_FRAME) {
        if (!send_frame(job, CHANNEL_PART, bytes, CHANNEL_LARGEST_FRAME))
            return false;
        bytes += CHANNEL_LARGEST_FRAME;
    }
    return send_frame(job, last, bytes, size);
}

static bool send_ahead(void *job, const void *bytes, size_t size) {
    return send_parts(job, CHANNEL_PART, bytes, size);
}

// The leader answers when every process has asked, has left or has been given up.
static struct shares_grant demand_share(void *argument, const struct shares_demand *demand) {
    struct job *job = argument;
    if (!job->is_last_word && send_frame(job, CHANNEL_DEMAND, (const char *)demand, sizeof *demand))
        while (!job->is_granted && job->channel && !job->is_last_word)
            task_pause(NEVER);
    return job->is_granted ? job->grant : shares_grant_unasked(job->question.limits);
}

static void run_job(void *argument) {
    struct job *job = argument;
    struct arena arena;
    arena_start(&arena);
    struct question_work work = {&arena, send_ahead, demand_share, .context = job};
    question_answer(&work, &job->question, job->details, job->details_size);
    // A script may run thousands of commands in one profile. Those with no samples say nothing.
    if (!work.refusal && work.profile && !(job->is_last_word && work.profile->sample_count == 0))
        pprof_write_member(&work.bytes, work.profile);
    const char *refusal = arena.allocator.failed ? QUESTION_NO_MEMORY : work.refusal;
    if (refusal)
        send_frame(job, CHANNEL_REFUSAL, refusal, strlen(refusal));
    else
        send_parts(job, CHANNEL_END, work.bytes.bytes, work.bytes.size);
    arena_release(&arena);

    struct job **link = &jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    job_count--;
    timed_count -= question_wait(&job->question) > 0;
    pages_unmap(job, sizeof *job + job->details_size);
}

static bool start_job(struct channel *channel, const struct channel_frame *message) {
    if (message->size < sizeof(struct question) || job_count == MAX_JOBS)
        return false;
    size_t details_size = message->size - sizeof(struct question);
    struct job *job = pages_map(sizeof *job + details_size, PAGES_NOT_INHERITED);
    if (!job)
        return false;
    *job = (struct job){jobs, channel, task_start(run_job, job), message->call,
                        .details_size = details_size};
    if (!job->task) {
        pages_unmap(job, sizeof *job + details_size);
        return false;
    }
    memcpy(&job->question, message->bytes, sizeof job->question);
    memcpy(job->details, message->bytes + sizeof job->question, details_size);
    jobs = job;
    job_count++;
    timed_count += question_wait(&job->question) > 0;
    return true;
}

static void hurry_call(uint64_t call) {
    for (struct job *job = jobs; job; job = job->next)
        if (job->channel && job->call == call)
            task_hurry(job->task);
}

static void grant_call(const struct channel_frame *message) {
    for (struct job *job = jobs; job; job = job->next) {
        if (job->channel && job->call == message->call && message->size == sizeof job->grant) {
            memcpy(&job->grant, message->bytes, sizeof job->grant);
            job->is_granted = true;
            task_wake(job->task);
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
        if (message.kind == CHANNEL_ASK && !start_job(channel, &message))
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
    for (struct job *job = jobs; job; job = job->next) {
        job->channel = NULL;
        task_hurry(job->task);
        task_wake(job->task);
    }
}

int member_timed_count(void) {
    return timed_count;
}

void member_hurry_all(void) {
    for (struct job *job = jobs; job; job = job->next) {
        if (question_wait(&job->question) > 0 && !job->is_last_word) {
            job->is_last_word = true;
            task_hurry(job->task);
            task_wake(job->task);
        }
    }
}
