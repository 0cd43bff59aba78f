// One screen of text on a program: what is wrong, its figures, and where its CPU time, memory and
// waiting go. The summary route and PPROF_SUMMARY each fill this in, and it is laid out here.
//
//   redis-server, pid 812, up 14m                                          heading
//
//   ! A deadlock has stopped threads 813 (a), 814 (b).                     findings, or calm
//     /debug/pprof/goroutine?debug=2
//
//   CPU      98% of a core in the last 60s                                 figures
//   Memory   41MB resident
//
//   Process       CPU  Memory                                              table
//   redis 812     98%    41MB
//
//   CPU time: 58.8s        /debug/pprof/profile?format=top                 sections
//      31.2s  53%  writeToClient, 92% in write
//
//   Note: The program has a malloc of its own.                             notes
//
// Any text may be the host's: it is escaped, and wrapped or cut to the width. Only a `more` is
// never cut. Where there are too many lines, the ends of the lists are left out.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"
#include "shim/support/buffer.h"

enum {
    SUMMARY_LINES = 40,
    SUMMARY_WIDTH = 100,
    SUMMARY_MAX_FINDINGS = 16,
    SUMMARY_MAX_FIGURES = 6,
    SUMMARY_MAX_ROWS = 6,
    SUMMARY_MAX_CELLS = 6,
    SUMMARY_MAX_SECTIONS = 4,
    SUMMARY_MAX_NOTES = 8,
};

// Each `more` is the request or the command that shows more, or NULL.
struct summary_item {
    const char *text, *more;
};

// It is left out if there is no profile, or the column's total is 0.
struct summary_section {
    const char *title; // the total follows it
    const struct profile *profile;
    size_t column;
    const char *more;
};

// Start one as zeros. Each list ends at its first entry without a text, name or title.
struct summary {
    const char *heading;

    struct summary_item findings[SUMMARY_MAX_FINDINGS]; // gravest first
    const char *calm;                                   // said if there are none, or NULL

    struct summary_figure {
        const char *name, *text;
    } figures[SUMMARY_MAX_FIGURES];

    // Of the largest processes. The first row has the headings, and the first cell of each a name.
    const char *table[SUMMARY_MAX_ROWS][SUMMARY_MAX_CELLS];
    struct summary_item table_end; // such as "and 12 more"

    struct summary_section sections[SUMMARY_MAX_SECTIONS];

    // What changes the meaning of the rest. One on functions without names is added when needed.
    struct summary_item notes[SUMMARY_MAX_NOTES];
};

// Each does nothing if `text` is NULL or is there already, or if the list is full.
SERVER_ONLY void summary_add_finding(struct summary *summary, const char *text, const char *more);
SERVER_ONLY void summary_add_note(struct summary *summary, const char *text, const char *more);

// Appends the text. It works in the buffer's allocator and the profiles', and changes no sample.
SERVER_ONLY void summary_write(struct buffer *out, const struct summary *summary);
