#include "shim/tool/names/naming_comments.h"

#include "encoder/comments.h"
#include "shim/symbols/shortfalls.h"

#include <string.h>

#define LIKEWISE " Likewise:"

// "a is stripped, so ... Likewise: b, c and 9 more." In a sum of processes, a process's name may
// come first, and more of them last.
struct parts {
    enum shortfall shortfall; // SHORTFALLS if the comment is about something else
    const char *start, *text; // the first subject and a space lie between these
    const char *others;       // or ""
    bool has_more;
};

static struct parts parse(const char *comment) {
    size_t size = strlen(comment);
    for (enum shortfall which = 0; which < SHORTFALLS; which++) {
        const char *words = shortfalls[which], *text = strstr(comment, words);
        // Two have the same first words. Another version may have other last words.
        if (!text && which < SHORTFALL_OF_LINES)
            text = memmem(comment, size, words, strcspn(words, ",") + 1);
        if (!text || text == comment)
            continue;
        const char *others = strstr(text, LIKEWISE);
        return (struct parts){which, comment, text, others ? others + strlen(LIKEWISE) : "",
                              strstr(text, " more.") || strstr(text, " more process")};
    }
    return (struct parts){.shortfall = SHORTFALLS};
}

static bool names(const struct parts *parts, const char *name) {
    size_t length = strlen(name), before = (size_t)(parts->text - parts->start) - 1;
    const char *first = parts->text - 1 - (length < before ? length : before);
    if (length <= before && strncmp(first, name, length) == 0 &&
        (first == parts->start || first[-1] == ' '))
        return true;
    for (const char *at = parts->others; length && (at = strstr(at, name)); at++)
        if (at > parts->others && at[-1] == ' ' && strchr(", ", at[length + (at[length] == '.')]))
            return true;
    return false;
}

static bool may_be_true(enum shortfall shortfall, const struct naming_module *module) {
    return module->has_samples && (shortfall >= SHORTFALL_OF_LINES || !module->has_lines) &&
           (shortfall != SHORTFALL_STRIPPED || module->has_offsets);
}

static bool may_be_about(const struct parts *parts, const struct naming_module *module) {
    return may_be_true(parts->shortfall, module) && (parts->has_more || names(parts, module->name));
}

void naming_comments_read(const struct profile *profile, struct naming_module *modules) {
    for (size_t i = 0; i < profile->comment_count; i++) {
        struct parts parts = parse(profile->comments[i]);
        for (size_t j = 0; parts.shortfall != SHORTFALLS && j < profile->mapping_count; j++)
            modules[j].may_fall_short |= may_be_about(&parts, &modules[j]);
    }
}

bool naming_comments_are_summed(const struct profile *profile) {
    size_t counts[SHORTFALLS] = {0};
    for (size_t i = 0; i < profile->comment_count; i++) {
        struct parts parts = parse(profile->comments[i]);
        if (parts.shortfall != SHORTFALLS &&
            (counts[parts.shortfall]++ ||
             memmem(parts.start, (size_t)(parts.text - parts.start), ": ", 2)))
            return true;
    }
    return false;
}

static void copy_shortfall(struct profile *into, const struct parts *parts,
                           const struct naming_module *module) {
    if (module->found >= (parts->shortfall >= SHORTFALL_OF_LINES ? DEBUG_LINES : DEBUG_SYMBOLS))
        return;
    if (may_be_about(parts, module))
        profile_add_comment(into, "%s" PROFILE_ABOUT " %s",
                            names(parts, module->name) || parts->shortfall == SHORTFALL_STRIPPED
                                ? module->name
                                : "Another module, perhaps,",
                            shortfalls[parts->shortfall]);
}

void naming_comments_copy(struct profile *into, const struct profile *from,
                          const struct naming_module *modules) {
    for (size_t i = 0; i < from->comment_count; i++) {
        struct parts parts = parse(from->comments[i]);
        if (parts.shortfall == SHORTFALLS)
            comments_copy(into,
                          &(struct profile){.comments = from->comments + i,
                                            .comment_parts = from->comment_parts + i,
                                            .comment_count = 1},
                          NULL, 0);
        for (size_t j = 0; parts.shortfall != SHORTFALLS && j < from->mapping_count; j++)
            copy_shortfall(into, &parts, &modules[j]);
    }
}
