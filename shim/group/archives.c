#include "shim/group/archives.h"

#include "shim/group/builds.h"
#include "shim/report/callers.h"
#include "shim/report/history/archive.h"

void archives_read(struct arena *arena, const struct question *question, struct answer *answers,
                   size_t count) {
    const struct report_kind *kind = question_kind(question);
    struct report_request request = {arena, question->duration, .at = question->at};
    struct builds_profile *profiles = ARENA_NEW(arena, struct builds_profile, count);
    for (size_t i = 0; i < count; i++) {
        const char *refusal = "left a history that can't be read";
        answers[i].profile = archive_answer(&answers[i].bytes, kind, &request, &refusal);
        if (!answers[i].profile)
            answers[i].failure =
                arena_format(arena, "has exited: %s", refusal ? refusal : "no memory");
        if (profiles)
            profiles[i] = (struct builds_profile){answers[i].profile, answers[i].accepted};
    }
    if (profiles && !builds_name(profiles, count))
        arena->allocator.failed = true;
    for (size_t i = 0; i < count && kind->charges_caller && !question->keeps_all_frames; i++)
        if (answers[i].profile && !arena->allocator.failed)
            callers_cut(answers[i].profile);
}
