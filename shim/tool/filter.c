#include "shim/tool/filter.h"

#include "encoder/amount.h"
#include "encoder/merge.h"
#include "shim/support/table.h"
#include "shim/tool/message.h"
#include "shim/tool/pattern.h"

#include <string.h>

struct profile *filter_samples(struct profile *profile,
                               bool (*keeps)(const struct profile_sample *, void *context),
                               void *context) {
    struct profile part = *profile;
    part.samples =
        allocator_array(profile->allocator, profile->sample_count + 1, sizeof *part.samples);
    part.sample_count = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        if (keeps(&profile->samples[i], context))
            part.samples[part.sample_count++] = profile->samples[i];
    if (part.sample_count == profile->sample_count)
        return profile;
    struct profile *kept = profile_create(profile->allocator, &profile->shape);
    merge_add(kept, &part, NULL);
    return kept;
}

static const char *typed; // or NULL
static regex_t pattern;
static bool has_pattern;

void filter_set_focus(const char *text) {
    typed = text && *text ? text : NULL;
    const char *problem = typed ? pattern_compile(&pattern, typed) : NULL;
    has_pattern = !problem;
    if (problem)
        message_note("--focus %s is taken as plain text, since it is not a regular expression: %s",
                     typed, problem);
}

struct focus {
    const struct profile *profile;
    struct table verdicts; // by the address of a text
};

static bool text_matches(struct focus *focus, const char *text) {
    enum { NOT_TRIED, MATCHES, DIFFERS };
    uint32_t *verdict = table_put(&focus->verdicts, (uintptr_t)text);
    if (*verdict == NOT_TRIED)
        *verdict = strstr(text, typed) || (has_pattern && regexec(&pattern, text, 0, NULL, 0) == 0)
                       ? MATCHES
                       : DIFFERS;
    return *verdict == MATCHES;
}

static bool is_in_focus(const struct profile_sample *sample, void *context) {
    struct focus *focus = context;
    for (size_t i = 0; i < sample->depth; i++) {
        const struct profile_location *location =
            &focus->profile->locations[sample->locations[i] - 1];
        for (size_t line = 0; line < location->line_count; line++)
            if (text_matches(focus, location->lines[line].name) ||
                text_matches(focus, location->lines[line].file))
                return true;
        if (location->mapping &&
            text_matches(focus, focus->profile->mappings[location->mapping - 1].path))
            return true;
    }
    return false;
}

struct profile *filter_focus(struct profile *profile) {
    struct focus focus = {profile, .verdicts.allocator = profile->allocator};
    return typed ? filter_samples(profile, is_in_focus, &focus) : profile;
}

static bool is_working(const struct profile_sample *sample, void *unused) {
    (void)unused;
    const struct profile_label *label = profile_find_label(sample, "idle");
    return !label || !label->text || strcmp(label->text, "true") != 0;
}

struct profile *filter_idle(struct profile *profile, size_t column) {
    struct profile *kept = filter_samples(profile, is_working, NULL);
    if (kept == profile)
        return profile;
    const char *unit = profile->shape.values[column].unit;
    int64_t total = profile_total(profile, column);
    profile_add_comment(
        kept, "Left out: %s of %s, in threads that only waited for work. --idle shows them.",
        amount_format(total - profile_total(kept, column), unit).text,
        amount_format(total, unit).text);
    return kept;
}
