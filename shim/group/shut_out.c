#include "shim/group/shut_out.h"

#include <inttypes.h>
#include <string.h>

#define REMEMBERED (3 * SECOND)

// One for each name, since a server's workers all try.
static SERVER_STATE struct program {
    struct process_info info;
    enum admission reason;
    int64_t forgotten_at;
} programs[SHUT_OUT_MAX];

void shut_out_note(const struct process_info *info, enum admission reason) {
    if (info->is_wrapper)
        return;
    struct program *chosen = programs;
    for (struct program *next = programs; next < programs + SHUT_OUT_MAX; next++) {
        if (strcmp(next->info.name, info->name) == 0) {
            chosen = next;
            break;
        }
        if (next->forgotten_at < chosen->forgotten_at)
            chosen = next;
    }
    *chosen = (struct program){*info, reason, clock_now() + REMEMBERED};
}

size_t shut_out_list(struct arena *arena, const char *sentences[SHUT_OUT_MAX]) {
    size_t count = 0;
    for (const struct program *next = programs; next < programs + SHUT_OUT_MAX; next++)
        if (clock_now() < next->forgotten_at)
            sentences[count++] = arena_format(
                arena,
                "%s (process %" PRId64 ") is shut out of this port, because it %s. Give it a "
                "PPROF_ADDR of its own.",
                next->info.name, next->info.pid,
                next->reason == ADMISSION_STRANGER ? "runs as another user"
                                                   : "has other token or https settings");
    return count;
}
