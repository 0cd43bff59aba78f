#include "shim/group/collect.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "shim/base/io/task.h"
#include "shim/group/gather.h"
#include "shim/group/lost.h"
#include "shim/process/self.h"
#include "shim/report/history/past.h"
#include "shim/report/waits/asleep.h"
#include "shim/report/waits/idle_stacks.h"

#include <inttypes.h>

// One process's samples in the merged profile.
struct run {
    size_t next, end;
};

// A member's profile is read into an arena of its own, so that only one at a time is unpacked.
static void merge_answer(struct profile *whole, struct answer *answer,
                         struct past_coverage *coverage) {
    struct arena scratch;
    arena_start(&scratch);
    const struct profile *profile =
        answer->profile ? answer->profile
                        : pprof_read(&scratch.allocator, answer->bytes.bytes, answer->bytes.size);
    struct profile_label labels[PROCESS_INFO_MAX_LABELS];
    const struct merge_options options = {labels, process_info_labels(&answer->info, labels),
                                          answer->info.name, answer->info.pid};
    if (!profile)
        answer->failure = scratch.allocator.failed ? "sent a profile that there is no memory for"
                                                   : "sent a malformed profile";
    else if (!merge_add(whole, profile, &options))
        answer->failure = "sent a profile of another kind";
    else
        past_cover(coverage, profile);
    answer->asleep = answer->failure ? 0 : asleep_noted(profile);
    arena_release(&scratch);
}

// Each run is in order of rank. Once they take turns, cutting the end off the profile takes the
// least important samples of the processes that have most.
static void interleave(struct profile *whole, struct run *runs, size_t count) {
    struct profile_sample *samples =
        allocator_array(whole->allocator, whole->sample_count + 1, sizeof *samples);
    if (!samples)
        return;
    for (size_t taken = 0, turn = 0; count > 0; turn = turn < count ? turn : 0) {
        if (runs[turn].next < runs[turn].end)
            samples[taken++] = whole->samples[runs[turn++].next++];
        else
            runs[turn] = runs[--count];
    }
    whole->samples = samples;
}

static struct profile *merge_answers(struct gathering *gathering, const struct profile_shape *shape,
                                     struct past_coverage *coverage) {
    struct profile *whole = profile_create(&gathering->arena->allocator, shape);
    struct run *runs = ARENA_NEW(gathering->arena, struct run, gathering->count);
    if (!whole || !runs)
        return NULL;
    for (size_t i = 0; i < gathering->count; i++, task_pace()) {
        struct answer *answer = &gathering->answers[i];
        runs[i].next = whole->sample_count;
        if (!answer->failure)
            merge_answer(whole, answer, coverage);
        runs[i].end = whole->sample_count;
        if (answer->failure)
            profile_add_comment(whole, "process %" PRId64 " (%s)" PROFILE_ABOUT " %s",
                                answer->info.pid, answer->info.name, answer->failure);
    }
    interleave(whole, runs, gathering->count);
    return whole;
}

static void admit_what_is_missing(const struct gathering *gathering, struct profile *profile) {
    // A child that was left out or killed would seem to have used its whole life's time unseen.
    bool has_all = !gathering->selection.pid && !gathering->selection.glob;
    for (size_t i = 0; i < gathering->count; i++)
        has_all &= !gathering->answers[i].failure;
    totals_admit_time(profile, profile_total(profile, COUNTERS_AMOUNT), gathering->own_time,
                      has_all ? gathering->children_time : 0);
    int64_t at = gathering->question.at;
    const char *lost = at ? lost_describe(gathering->arena, &gathering->selection, at, 1) : NULL;
    if (lost)
        profile_add_comment(profile, "%s", lost);
    if (gathering->unasked > 0)
        profile_add_comment(profile, "%zu processes are left out: too many answered at once",
                            gathering->unasked);
    if (roster_is_full)
        profile_add_comment(profile,
                            "some processes could not join: the one that holds the port is "
                            "short of descriptors (ulimit -n) or memory");
    if (gathering->ends < gathering->began + question_wait(&gathering->question))
        profile_add_comment(profile,
                            "ended after %" PRId64 " ms: the client hung up, or process %d, which "
                            "holds the port, is exiting",
                            (gathering->ends - gathering->began) / MILLISECOND, self.id);
}

// A merged profile's note is only one process's, and a lone one has been merged with none.
static void compare_with_sleep(const struct gathering *gathering, struct profile *profile) {
    double asleep = 0;
    for (size_t i = 0; i < gathering->count; i++)
        asleep += gathering->answers[i].asleep;
    asleep_compare(profile, asleep > 0 ? asleep : asleep_noted(profile),
                   (double)profile_total(profile, COUNTERS_AMOUNT));
}

struct profile *collect(struct arena *arena, const struct collect_request *request,
                        const char **failure) {
    const struct report_kind *kind = request->kind;
    struct gathering gathering = {arena, request->selection,
                                  .question = {
                                      .topic = QUESTION_PROFILE,
                                      .kind = (uint32_t)(kind - report_kinds),
                                      .duration = request->duration,
                                      .hz = request->hz,
                                      .at = request->at,
                                      .is_for_group = !request->selection.pid,
                                      .limits = request->limits,
                                      .is_scrape = request->is_scrape,
                                      .is_labelled = request->is_labelled || roster_count() > 0,
                                      .keeps_all_frames = request->keeps_all_frames,
                                  }};
    gather(&gathering);
    const struct answer *first = gather_first_answer(&gathering);
    if (!first) {
        *failure = gather_describe_silence(&gathering);
        return NULL;
    }
    // This process has labelled its own samples only if it expected no merge.
    bool is_alone = gathering.count == 1 && first->claim && first->profile &&
                    first->claim->grant.limits.sharers == 0;
    struct past_coverage coverage = {.at = request->at, .duration = request->duration};
    if (is_alone)
        past_cover(&coverage, first->profile);
    struct profile *profile =
        is_alone ? first->profile : merge_answers(&gathering, kind->shape, &coverage);
    if (profile && request->at)
        past_state_coverage(&coverage, profile);
    if (profile && kind->has_idle)
        idle_stacks_judge(profile);
    if (profile && kind->reconcile)
        compare_with_sleep(&gathering, profile);
    if (profile)
        admit_what_is_missing(&gathering, profile);
    return arena->allocator.failed ? NULL : profile;
}
