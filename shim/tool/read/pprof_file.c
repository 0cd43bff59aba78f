#include "shim/tool/read/pprof_file.h"

#include "encoder/pprof.h"
#include "shim/support/buffer.h"
#include "shim/support/table.h"
#include "shim/symbols/demangle.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PATTERN = 4096 };

struct choice {
    struct pprof_file file; // first, so that choose_columns can find the rest
    const char *column;
};

// `type_count` if there is no such type.
static size_t find_type(const struct pprof_file *file, const char *name) {
    size_t index = 0;
    while (index < file->type_count && strcmp(file->types[index].type, name) != 0)
        index++;
    return index;
}

// The columns that end with the wanted one, so that its count, which comes before it, is kept too.
static size_t choose_columns(struct pprof_file *file, const char **default_type) {
    struct choice *choice = (struct choice *)file;
    const char *name = choice->column ? choice->column : "";
    size_t usual = **default_type ? find_type(file, *default_type) : file->type_count;
    size_t wanted = *name ? find_type(file, name) : file->type_count;
    if (*name && !name[strspn(name, "0123456789")] && strtoul(name, NULL, 10) < file->type_count) {
        wanted = strtoul(name, NULL, 10);
        choice->column = file->types[wanted].type;
    }
    if (wanted == file->type_count)
        wanted = usual < file->type_count ? usual : file->type_count - 1;
    size_t first = wanted < PROFILE_MAX_VALUES ? 0 : wanted + 1 - PROFILE_MAX_VALUES;
    if (usual == file->type_count || usual - first >= PROFILE_MAX_VALUES)
        *default_type = NULL;
    return first;
}

static void admit_other_columns(struct profile *profile, const struct pprof_file *file) {
    struct buffer list = {.allocator = profile->allocator};
    for (size_t i = 0; i < file->type_count && list.size < PROFILE_LONGEST_TEXT; i++)
        buffer_format(&list, "%s%s", i ? ", " : "", file->types[i].type);
    profile_add_comment(profile, PPROF_FILE_WIDE "%s", list.bytes);
}

// Takes out each outermost pair of brackets and what it holds, as far as they match.
static void drop_brackets(char *name, char opening, char closing) {
    char *kept = name, *opened = NULL;
    long depth = 0;
    for (const char *next = name; *next; next++) {
        *kept++ = *next;
        if (depth >= 0 && *next == opening && depth++ == 0)
            opened = kept - 1;
        else if (depth >= 0 && *next == closing && --depth == 0)
            kept = opened;
    }
    *kept = '\0';
}

// pprof shows neither parameters nor template arguments. Java's `<init>` and the methods of Go's
// generic types only look like C++.
static const char *simplify(struct profile *profile, const char *symbol) {
    char name[PROFILE_LONGEST_TEXT + 1];
    // macOS starts each symbol with one more underscore.
    const char *mangled = symbol + (strncmp(symbol, "__Z", 3) == 0);
    if (demangle_is_mangled(mangled))
        return demangle_without_arguments(mangled, name) ? profile_keep_text(profile, name)
                                                         : symbol;
    if (strstr(symbol, ".<") || strstr(symbol, "]).") ||
        !(strpbrk(symbol, "<>[]") || strstr(symbol, "::")))
        return symbol;
    memcpy(name, symbol, strlen(symbol) + 1);
    drop_brackets(name, '(', ')');
    drop_brackets(name, '<', '>');
    return profile_keep_text(profile, name);
}

// A name that is missing, or is the same as the symbol, is one that its maker has left raw.
static void simplify_names(struct profile *profile) {
    struct table known = {.allocator = profile->allocator}; // by symbol: its index in `names`, + 1
    const char **names = NULL;
    size_t capacity = 0;
    for (size_t i = 0; i < profile->location_count; i++) {
        for (size_t j = 0; j < profile->locations[i].line_count; j++) {
            struct profile_line *line = (struct profile_line *)&profile->locations[i].lines[j];
            if (*line->name && line->name != line->system_name)
                continue;
            uint32_t *number = table_put(&known, (uintptr_t)line->system_name);
            if (!number || !allocator_reserve(profile->allocator, &names, &capacity, known.count,
                                              sizeof *names))
                return;
            if (!*number) {
                *number = (uint32_t)known.count;
                names[*number - 1] = simplify(profile, line->system_name);
            }
            line->name = names[*number - 1];
        }
    }
}

// Makers list names, with a few wildcards. regcomp can take exponential time and memory on other
// things, such as counted or nested repeats, and reads some of RE2's escapes differently.
static bool is_plain_pattern(const char *pattern) {
    for (const char *next = pattern; *next; next++) {
        bool is_repeated = next[1] && strchr("*+?", next[1]);
        if (*next == '\\'  ? !ispunct((unsigned char)*++next) || strchr("<>`'", *next)
            : *next == '^' ? next == pattern || next[-1] != '['
            : *next == ')' ? is_repeated && next[1] != '?'
                           : strchr("{$", *next) || (is_repeated && strchr("*+?(", *next)))
            return false;
    }
    return strlen(pattern) <= LONGEST_PATTERN;
}

static bool compile(struct profile *profile, regex_t *regex, const char *pattern) {
    struct buffer whole = {.allocator = profile->allocator};
    buffer_format(&whole, "^(%s)$", pattern);
    return is_plain_pattern(pattern) &&
           regcomp(regex, buffer_text(&whole), REG_EXTENDED | REG_NOSUB) == 0;
}

// The patterns are matched against a name without its parameters.
static bool matches(const char *name, const regex_t *drop, const regex_t *keep) {
    char bare[PROFILE_LONGEST_TEXT + 1];
    name += *name == '.';
    const char *end = name;
    while (*(end += strcspn(end, "(")) &&
           (strncmp(end, "(anonymous namespace)", strlen("(anonymous namespace)")) == 0 ||
            (end - name >= 8 && strncmp(end - 8, "operator()", strlen("operator()")) == 0)))
        end++;
    *(char *)mempcpy(bare, name, (size_t)(end - name)) = '\0';
    return *name && regexec(drop, bare, 0, NULL, 0) == 0 && regexec(keep, bare, 0, NULL, 0) != 0;
}

struct patterns {
    regex_t drop, keep;
    struct table verdicts; // by name: 1 if it is kept, 2 if it is dropped
};

static bool is_dropped(struct patterns *patterns, const char *name) {
    uint32_t *verdict = table_put(&patterns->verdicts, (uintptr_t)name);
    if (verdict && !*verdict)
        *verdict = 1 + matches(name, &patterns->drop, &patterns->keep);
    return verdict && *verdict == 2;
}

enum cut { KEPT, CUT_INSIDE, CUT_WHOLE };

// Drops the outermost line that matches, and the lines inlined into it.
static enum cut cut_location(struct profile_location *location, struct patterns *patterns) {
    size_t dropped = location->line_count;
    while (dropped && !is_dropped(patterns, location->lines[dropped - 1].name))
        dropped--;
    if (dropped == 0 || dropped == location->line_count)
        return dropped ? CUT_WHOLE : KEPT;
    location->lines += dropped;
    location->line_count -= dropped;
    return CUT_INSIDE;
}

// Ends the stack at its outermost cut, but for cuts that come before any frame that is kept.
static void cut_stack(struct profile_sample *sample, const enum cut *cuts) {
    size_t depth = sample->depth;
    while (depth && cuts[sample->locations[depth - 1]] != KEPT)
        depth--;
    while (depth && cuts[sample->locations[depth - 1]] == KEPT)
        depth--;
    if (depth == 0)
        return;
    depth -= cuts[sample->locations[depth - 1]] == CUT_INSIDE;
    sample->locations += depth;
    sample->depth -= depth;
}

static void drop_frames(struct profile *profile, const struct pprof_file *file) {
    enum cut *cuts = allocator_array(profile->allocator, profile->location_count + 1, sizeof *cuts);
    struct patterns patterns = {.verdicts.allocator = profile->allocator};
    bool has_drop = cuts && compile(profile, &patterns.drop, file->drop_frames);
    if (has_drop && compile(profile, &patterns.keep, file->keep_frames)) {
        for (size_t i = 0; i < profile->location_count; i++)
            cuts[i + 1] = cut_location(&profile->locations[i], &patterns);
        for (size_t i = 0; i < profile->sample_count; i++)
            cut_stack(&profile->samples[i], cuts);
        regfree(&patterns.keep);
    } else {
        profile_add_comment(profile, "The file's drop_frames or keep_frames is too intricate to "
                                     "apply, so every frame is shown.");
    }
    if (has_drop)
        regfree(&patterns.drop);
}

struct profile *pprof_file_read(struct allocator *allocator, const void *bytes, size_t size,
                                const char **column, const char **problem) {
    struct choice choice = {{.choose_columns = choose_columns}, *column};
    struct profile *profile = pprof_read_file(allocator, bytes, size, &choice.file);
    if (!profile) {
        *problem = choice.file.problem ? choice.file.problem : "is too large for the free memory";
        return NULL;
    }
    *column = choice.column;
    if (choice.file.type_count > PROFILE_MAX_VALUES)
        admit_other_columns(profile, &choice.file);
    simplify_names(profile);
    if (*choice.file.drop_frames)
        drop_frames(profile, &choice.file);
    return profile;
}
