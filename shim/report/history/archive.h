// A process's history, for another process to answer from after this one has exited.
//
// It is a head, the points, and a profile for each table in the form that members send. A sample
// with the label `point` is the change at that point. The others are the state at the last.
#pragma once

#include "shim/report/builder.h"
#include "shim/report/history/past.h"
#include "shim/support/buffer.h"

#define ARCHIVE_LARGEST MIB

// As the history packs them, that is 3,000 to 5,000 changes.
#define ARCHIVE_CHANGES_SIZE (48 * KIB)

// Appends this process's archive, from a copy of its history that is made small enough.
SERVER_ONLY void archive_write(struct arena *arena, struct builder_deferral *deferral,
                               struct buffer *out);

// In these two the archive is aligned, and is not trusted. Its points, or NULL.
SERVER_ONLY const struct history_point *archive_points(const struct buffer *archive, size_t *count);

// The profile that a request with `at` asks for. NULL if there is none; `refusal` may then say why.
// Its deferred locations are still to be named.
SERVER_ONLY struct profile *archive_answer(const struct buffer *archive,
                                           const struct report_kind *kind,
                                           const struct report_request *request,
                                           const char **refusal);
