#include "shim/group/collect.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"

// A member's profile is read into `scratch` so that only one at a time takes more room than its
// bytes.
static const struct profile *read_answer(struct answer *answer, struct arena *scratch) {
    arena_release(scratch);
    task_pace();
    if (answer->failure)
        return NULL;
    if (answer->profile)
        return answer->profile;
    const struct profile *profile =
        pprof_read(&scratch->allocator, answer->bytes.bytes, answer->bytes.size);
    if (!profile)
        answer->failure = scratch->allocator.failed ? "sent a profile that there is no memory for"
                                                    : "sent a malformed profile";
    return profile;
}

static void add_answer(struct gathering *gathering, struct profile *whole, struct answer *answer,
                       const struct profile *profile, enum combine_labels labelling) {
    const struct process_info *info = &answer->info;
    struct profile_label labels[PROCESS_INFO_MAX_LABELS];
    // Without the pid, so that what a hundred workers say alike is said once.
    const char *prefix = arena_format(gathering->arena, "%s: ", info->name);
    const struct merge_options options = {
        .labels = labels,
        .label_count = labelling == COMBINE_UNLABELLED ? 0 : process_info_labels(info, labels),
        .comment_prefix = labelling == COMBINE_GROUP ? prefix : NULL};
    if (!merge_add(whole, profile, &options))
        answer->failure = "sent a profile of another kind";
}

struct profile *combine(struct gathering *gathering, const struct profile_shape *shape,
                        enum combine_labels labels) {
    struct allocator *allocator = &gathering->arena->allocator;
    if (gathering->count == 1 && gathering->answers[0].profile && !gathering->answers[0].failure &&
        labels == COMBINE_UNLABELLED)
        return gathering->answers[0].profile;

    struct arena scratch;
    arena_start(&scratch);
    struct profile *whole = profile_create(allocator, shape);
    for (size_t i = 0; whole && i < gathering->count; i++) {
        struct answer *answer = &gathering->answers[i];
        const struct profile *profile = read_answer(answer, &scratch);
        if (profile)
            add_answer(gathering, whole, answer, profile, labels);
        if (answer->failure)
            profile_add_comment(whole, "%s", gather_describe_failure(gathering->arena, answer));
    }
    arena_release(&scratch);
    if (whole && gathering->unasked > 0)
        profile_add_comment(whole, "%zu processes are left out: there was no room for more",
                            gathering->unasked);
    if (whole && roster_is_full)
        profile_add_comment(whole, "some processes could not join: the one that holds the port is "
                                   "short of descriptors (ulimit -n) or memory");
    return allocator->failed ? NULL : whole;
}
