// What one process can be asked, and how it answers. The leader asks itself as it asks the others.
#pragma once

#include "shim/group/shares.h"
#include "shim/report/figures.h"
#include "shim/report/stall_list.h"

#define QUESTION_NO_MEMORY "there is no memory for the answer"

// Where an answer is a list of fields, each is text that ends in a NUL.
enum question_topic {
    QUESTION_PROFILE,
    QUESTION_TRACE,
    QUESTION_THREADS,    // the debug=2 dump
    QUESTION_MEMORY,     // fields: resident bytes, each use's proportional bytes; then the text
    QUESTION_HEAP_STATS, // the text that ends heap?debug=1
    QUESTION_ARGUMENTS,  // as they are now, joined by NUL
    QUESTION_SYMBOLS,    // details: addresses; a field each, with its name or empty
    QUESTION_SETTINGS,   // details: a `struct rates` or none; a field for each row that is shown
    QUESTION_STATUS,     // fields: ppid, threads, resident bytes, CPU time, title
    QUESTION_OVERVIEW,   // stalls; those fields, settings, kinds' counts, caveats' remedies, texts
    QUESTION_HISTORY,    // stalls; an array of struct history_point
    QUESTION_STALLS,     // details: a struct stall_list_request; see report/stall_list.h
    QUESTION_NAMES,      // see group/names.h
    QUESTION_TITLE,      // details: a glob; a field if it matches a part of the title
    QUESTION_FIGURES,    // details: a struct figures_request; fields: each figure, and the title
    QUESTION_TOPICS,
};

// This bounds the time that a match takes.
enum { QUESTION_LONGEST_GLOB = 1024 };

struct question {
    uint32_t topic;
    uint32_t kind; // the row of report_kinds
    int64_t duration, hz;
    uint16_t is_new;       // the program started during the profile, by a fork or an exec
    uint16_t since_start;  // as in a report's request
    uint32_t is_for_group; // inherited rows are shown once, and later joiners are asked too

    // For a profile.
    struct fold_limits limits; // of the whole reply
    uint32_t is_scrape;
    uint32_t is_labelled; // each sample says which process it is from
    uint64_t keeps_all_frames;
    int64_t at; // as in a report's request
};

// How long the answer takes to record.
SERVER_ONLY static inline int64_t question_wait(const struct question *question) {
    return question->at ? 0 : question->duration;
}

// The profile that it asks for, or NULL.
SERVER_ONLY const struct report_kind *question_kind(const struct question *question);

// The caller sets the fields up to `context`.
struct question_work {
    struct arena *arena;
    // Takes the part of a trace or a thread dump that is ready. False ends it.
    bool (*send)(void *context, const void *bytes, size_t size);
    // Waits for this process's share of a profile.
    struct shares_grant (*demand)(void *context, const struct shares_demand *demand);
    void *context;

    // The answer is one of these.
    struct buffer bytes;
    struct profile *profile;
    const char *refusal;

    struct totals_span span; // as in a report's request
};

// Neither the question nor its details, which must be aligned, are trusted.
SERVER_ONLY void question_answer(struct question_work *work, const struct question *question,
                                 const void *details, size_t details_size);

// True while this process records a timed profile of the group, which a new child would join.
SIGNAL_SAFE bool question_awaits_children(void);

// Append a field to an answer.
SERVER_ONLY void question_add_text(struct buffer *out, const char *text);
SERVER_ONLY void question_add_number(struct buffer *out, int64_t number);
SERVER_ONLY void question_add_figures(struct buffer *out, struct figures figures);

// Reads an answer's fields in order. Past the end they are empty, or 0.
struct question_fields {
    const struct buffer *bytes;
    size_t offset;
};
SERVER_ONLY const char *question_next_text(struct question_fields *fields);
SERVER_ONLY int64_t question_next_number(struct question_fields *fields);
// 0 instead of a number that is negative, or so large that a sum could overflow.
SERVER_ONLY int64_t question_next_figure(struct question_fields *fields);
