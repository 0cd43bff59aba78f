#include "shim/server/group/combine.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "encoder/support/table.h"

#include <inttypes.h>
#include <string.h>

// The column of bytes, in every profile that can be inherited.
enum { WEIGHT_COLUMN = 1 };

// What one ancestor left.
struct estate {
    bool has_answered;
    size_t heir, claimant; // places among the answers, plus 1
    int64_t heir_weight, claimant_weight;
};

struct combination {
    struct gathering *gathering;
    struct table places; // of estates, plus 1, by the ancestor's identity
    struct estate *estates;
    size_t count, capacity;
    size_t present; // the answer in hand, plus 1
    struct profile_label labels[PROFILE_MAX_LABELS];
};

static struct estate *find_estate(struct combination *combination, uint64_t identity) {
    uint32_t *place = table_put(&combination->places, identity);
    if (!place || !allocator_reserve(combination->places.allocator, &combination->estates,
                                     &combination->capacity, combination->count + 1,
                                     sizeof *combination->estates))
        return NULL;
    if (!*place)
        *place = (uint32_t)++combination->count;
    return &combination->estates[*place - 1];
}

// True if the profile holds anything inherited.
static bool make_claims(struct combination *combination, const struct profile *profile) {
    bool has_any = false;
    for (size_t i = 0; i < profile->sample_count; i++) {
        allocator_pace_at(profile->allocator, i);
        const struct profile_sample *sample = &profile->samples[i];
        const struct profile_label *label = profile_find_label(sample, REPORT_INHERITED_LABEL);
        struct estate *estate = label ? find_estate(combination, (uint64_t)label->number) : NULL;
        if (!estate)
            continue;
        has_any = true;
        if (estate->claimant != combination->present) {
            estate->claimant = combination->present;
            estate->claimant_weight = 0;
        }
        estate->claimant_weight =
            profile_sum(estate->claimant_weight, sample->values[WEIGHT_COLUMN]);
        if (!estate->heir || estate->claimant_weight > estate->heir_weight) {
            estate->heir = estate->claimant;
            estate->heir_weight = estate->claimant_weight;
        }
    }
    return has_any;
}

static bool count_once(struct profile_sample *sample, void *context) {
    struct combination *combination = context;
    const struct profile_label *label = profile_find_label(sample, REPORT_INHERITED_LABEL);
    if (!label)
        return true;
    const struct estate *estate = find_estate(combination, (uint64_t)label->number);
    if (!estate || estate->has_answered || estate->heir != combination->present)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < sample->label_count && count < PROFILE_MAX_LABELS; i++)
        if (&sample->labels[i] != label)
            combination->labels[count++] = sample->labels[i];
    sample->labels = combination->labels;
    sample->label_count = count;
    return true;
}

// A member's profile is read into `scratch` each time that it is needed, so that only one at a time
// takes more room than its bytes.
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

// True if anything was inherited.
static bool settle_estates(struct combination *combination, struct arena *scratch) {
    const struct gathering *gathering = combination->gathering;
    bool has_any = false;
    for (size_t i = 0; i < gathering->count; i++) {
        struct answer *answer = &gathering->answers[i];
        const struct profile *profile = read_answer(answer, scratch);
        struct estate *own = profile ? find_estate(combination, answer->card.identity) : NULL;
        if (!own)
            continue;
        own->has_answered = true;
        combination->present = i + 1;
        has_any |= make_claims(combination, profile);
    }
    return has_any;
}

static void add_answer(struct combination *combination, struct profile *whole,
                       struct answer *answer, const struct profile *profile, bool labelled) {
    const struct card *card = &answer->card;
    struct profile_label labels[CARD_MAX_LABELS];
    // Without the pid, so that what a hundred workers say alike is said once.
    const char *prefix = arena_format(combination->gathering->arena, "%s: ", card->name);
    const struct merge_options options = {.labels = labels,
                                          .label_count = labelled ? card_labels(card, labels) : 0,
                                          .filter = count_once,
                                          .context = combination,
                                          .comment_prefix = labelled ? prefix : NULL};
    if (!merge_add(whole, profile, &options))
        answer->failure = "sent a profile of another kind";
}

struct profile *combine(struct gathering *gathering, const struct profile_shape *shape,
                        bool labelled) {
    struct allocator *allocator = &gathering->arena->allocator;
    struct combination combination = {.gathering = gathering, .places.allocator = allocator};
    struct arena scratch;
    arena_start(&scratch);
    bool has_inherited = gathering->question.for_group && settle_estates(&combination, &scratch);
    if (gathering->count == 1 && gathering->answers[0].profile && !gathering->answers[0].failure &&
        !has_inherited && !labelled)
        return gathering->answers[0].profile;

    struct profile *whole = profile_create(allocator, shape);
    for (size_t i = 0; whole && i < gathering->count; i++) {
        struct answer *answer = &gathering->answers[i];
        const struct profile *profile = read_answer(answer, &scratch);
        combination.present = i + 1;
        if (profile)
            add_answer(&combination, whole, answer, profile, labelled);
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
