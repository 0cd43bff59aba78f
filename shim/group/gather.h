// Puts one question to several processes, this one among them, and waits for their answers.
//
// A process that joins during a timed question is asked for the time that is left. One that is
// silent for two seconds is given up, and so is one whose answer would take too much memory. A
// request that puts several questions waits those two seconds only once.
#pragma once

#include "shim/group/question.h"
#include "shim/group/roster.h"

struct answer {
    struct process_info info;
    const char *failure; // why there is no answer, to follow the process's name; or NULL
    bool has_exited;     // the answer is from the history that it left
    struct buffer bytes;
    struct profile *profile; // this process's own; a member's is in `bytes`
    double asleep;           // once it is merged: see report/waits/asleep.h

    // Private to gather.c.
    struct member *member; // while it is awaited
    int64_t asked;
    struct shares_claim *claim; // once it has said how many rows it has
    bool is_granted;
    struct buffer accepted; // of one that has exited: see group/builds.h
};

// The caller sets the fields up to `context`.
struct gathering {
    struct arena *arena;
    struct selection selection;
    struct question question;
    const void *details;
    size_t details_size;
    // If set, takes the bytes of the one selected process as they come. False hurries it.
    bool (*stream)(void *context, const void *bytes, size_t size);
    void *context;

    // The main application's first. A process that exited with nothing to say has none.
    struct answer *answers;
    size_t count;
    size_t unasked;        // processes that came after the limit on answers
    int64_t own_time;      // in a CPU profile: that of our threads
    int64_t children_time; // and that of children, less what their answers account for

    // Private to gather.c.
    struct gathering *next;
    struct task *task, *own_task;
    char *message; // the question, followed by its details
    uint64_t call;
    int64_t began, ends;
    size_t capacity, held;
    struct buffer streamed;
    bool is_hurried;
};

// task_hurry hurries every process.
SERVER_ONLY void gather(struct gathering *gathering);

// "process 12 (nginx) did not answer", for an answer that has a failure.
SERVER_ONLY const char *gather_describe_failure(struct arena *arena, const struct answer *answer);

// The first answer that has no failure, or NULL. In that case the second function says why.
SERVER_ONLY const struct answer *gather_first_answer(const struct gathering *gathering);
SERVER_ONLY const char *gather_describe_silence(const struct gathering *gathering);

// What the leader tells the gatherings in progress.
SERVER_ONLY void gather_on_join(struct member *member);
SERVER_ONLY void gather_on_frame(struct member *member, const struct channel_frame *message);
SERVER_ONLY void gather_on_leave(struct member *member);
