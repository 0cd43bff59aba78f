#include "encoder/comments.h"

#include "shim/support/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMMENT = 2048, MAX_LISTED = 4, MAX_SUBJECTS = 4096 };

// A figure takes in any unit that is joined to it, as in 2m30s.
static size_t figure_length(const char *text) {
    return *text >= '0' && *text <= '9' ? strspn(text, "0123456789.abcdefghijklmnopqrstuvwxyz") : 0;
}

// True if only their figures differ. `order` is then that of the first pair that do.
static bool are_alike(const char *left, const char *right, int *order) {
    *order = 0;
    while (*left && *right) {
        size_t left_length = figure_length(left), right_length = figure_length(right);
        if (left_length && right_length) {
            long long first = strtoll(left, NULL, 10), second = strtoll(right, NULL, 10);
            *order = *order ? *order : (first > second) - (first < second);
            left += left_length;
            right += right_length;
        } else if (*left++ != *right++) {
            return false;
        }
    }
    return *left == *right;
}

// NULL if there is no room for it.
static struct comment *append(struct profile *profile, const char *text) {
    size_t count = profile->comment_count;
    if (count == PROFILE_MAX_COMMENTS || !*text ||
        !allocator_reserve(profile->allocator, &profile->comments, &profile->comment_capacity,
                           count + 1, sizeof *profile->comments) ||
        !allocator_reserve(profile->allocator, &profile->comment_parts, &profile->part_capacity,
                           count + 1, sizeof *profile->comment_parts))
        return NULL;
    bool is_last = ++profile->comment_count == PROFILE_MAX_COMMENTS;
    if (is_last)
        text = profile_keep_text(profile, "Further comments were left out.");
    profile->comments[count] = text;
    profile->comment_parts[count] = (struct comment){.text = text};
    return is_last ? NULL : &profile->comment_parts[count];
}

// False if it was there already.
static bool add_subject(struct profile *profile, struct comment *comment, const char *subject) {
    for (size_t i = 0; i < comment->subject_count; i++)
        if (comment->subjects[i] == subject)
            return false;
    if (comment->subject_count == MAX_SUBJECTS ||
        !allocator_reserve(profile->allocator, &comment->subjects, &comment->subject_capacity,
                           comment->subject_count + 1, sizeof *comment->subjects))
        return false;
    comment->subjects[comment->subject_count++] = subject;
    return true;
}

static void spell(struct profile *profile, const struct comment *comment) {
    char line[2 * LONGEST_COMMENT];
    const char *text = comment->text, *stop = text[strlen(text) - 1] == '.' ? "" : ".";
    size_t others = comment->subject_count - 1;
    if (comment->figures_differ) {
        size_t more = comment->process_count - 1;
        snprintf(line, sizeof line, "%s (pid %lld): %s%s Likewise in %zu more process%s.",
                 comment->name, (long long)comment->pid, text, stop, more, more > 1 ? "es" : "");
    } else {
        int size = snprintf(line, sizeof line, "%.255s%s%.2048s%s", comment->subjects[0],
                            comment->process_count ? ": " : "", text, others ? stop : "");
        for (size_t i = 1; i <= others && i <= MAX_LISTED; i++)
            size += snprintf(line + size, sizeof line - (size_t)size, "%s%.255s",
                             i == 1 ? " Likewise: " : ", ", comment->subjects[i]);
        if (others)
            snprintf(line + size, sizeof line - (size_t)size,
                     others > MAX_LISTED ? " and %zu more." : ".", others - MAX_LISTED);
    }
    profile->comments[comment - profile->comment_parts] = profile_keep_text(profile, line);
}

// `subject` may be NULL.
static void add(struct profile *profile, const char *subject, const char *text) {
    text = profile_keep_text(profile, text);
    struct comment *comment = NULL;
    for (size_t i = 0; i < profile->comment_count && !comment; i++)
        if (profile->comment_parts[i].text == text && !profile->comment_parts[i].process_count)
            comment = &profile->comment_parts[i];
    comment = comment ? comment : append(profile, text);
    if (comment && subject && add_subject(profile, comment, profile_keep_text(profile, subject)))
        spell(profile, comment);
}

static void add_for_process(struct profile *profile, const char *name, int64_t pid,
                            const char *text) {
    struct comment *comment = NULL;
    int order = 1;
    for (size_t i = 0; i < profile->comment_count && !comment; i++)
        if (profile->comment_parts[i].process_count &&
            are_alike(text, profile->comment_parts[i].text, &order))
            comment = &profile->comment_parts[i];
    if (!comment && !(comment = append(profile, profile_keep_text(profile, text))))
        return;
    comment->figures_differ |= strcmp(text, comment->text) != 0;
    name = profile_keep_text(profile, name);
    if (comment->process_count++ == 0 || order > 0) {
        comment->text = profile_keep_text(profile, text);
        comment->name = name;
        comment->pid = pid;
    }
    add_subject(profile, comment, name);
    // Viewers hide a comment that starts with #, so it must go on starting so.
    if (*text != '#' && comment->subject_count && !profile->allocator->failed)
        spell(profile, comment);
}

void profile_add_comment(struct profile *profile, const char *format, ...) {
    char line[LONGEST_COMMENT] = "";
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(line, sizeof line, format, arguments) >= (int)sizeof line)
        utf8_mark_cut(line, sizeof line);
    va_end(arguments);
    char *mark = strrchr(line, *PROFILE_ABOUT);
    if (mark)
        *mark = '\0';
    add(profile, mark ? line : NULL, mark ? mark + 1 : line);
}

const char *comments_find(const struct profile *profile, const char *start) {
    for (size_t i = 0; i < profile->comment_count; i++)
        if (strncmp(profile->comments[i], start, strlen(start)) == 0)
            return profile->comments[i];
    return NULL;
}

const char *comments_take(struct profile *profile, const char *start) {
    const char *first = comments_find(profile, start);
    size_t kept = 0;
    for (size_t i = 0; i < profile->comment_count; i++) {
        profile->comment_parts[kept] = profile->comment_parts[i];
        profile->comments[kept] = profile->comments[i];
        kept += strncmp(profile->comments[i], start, strlen(start)) != 0;
    }
    profile->comment_count = kept;
    return first;
}

void comments_copy(struct profile *into, const struct profile *from, const char *name,
                   int64_t pid) {
    for (size_t i = 0; i < from->comment_count; i++) {
        const struct comment *comment = &from->comment_parts[i];
        if (comment->subject_count && !comment->process_count)
            for (size_t subject = 0; subject < comment->subject_count; subject++)
                add(into, comment->subjects[subject], comment->text);
        else if (name)
            add_for_process(into, name, pid, from->comments[i]);
        else
            add(into, NULL, from->comments[i]);
    }
}
