// The history that a member leaves with the leader as it exits.
//
// The bytes are tried as a whole archive, and then as the heap's profile in one that is well
// formed.
#include "shim/base/clock.h"
#include "shim/group/builds.h"
#include "shim/report/history/archive.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void ask(struct arena *arena, const struct buffer *archive) {
    const char *refusal = NULL;
    for (int64_t duration = 0; duration <= 2 * SECOND; duration += 2 * SECOND) {
        struct report_request request = {arena, duration, .at = clock_calendar() - SECOND};
        for (const struct report_kind *kind = report_kinds; kind->name; kind++)
            if (kind->has_past)
                builds_name(&(struct builds_profile){.profile = archive_answer(archive, kind,
                                                                               &request, &refusal)},
                            1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct arena arena;
    arena_start(&arena);
    struct buffer raw = {.allocator = &arena.allocator}, formed = raw;
    buffer_append(&raw, bytes, size);
    ask(&arena, &raw);

    uint64_t head[1 + CHANGES_TABLES] = {3, size};
    buffer_append(&formed, head, sizeof head);
    for (int64_t ago = 2; ago >= 0; ago--)
        buffer_append(&formed, &(struct history_point){.time = clock_now() - ago * SECOND},
                      sizeof(struct history_point));
    buffer_append(&formed, bytes, size);
    if (size < ARCHIVE_LARGEST && !archive_points(&formed, &(size_t){0}))
        abort();
    ask(&arena, &formed);
    arena_release(&arena);
    return 0;
}
