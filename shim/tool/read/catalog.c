#include "shim/tool/read/catalog.h"

#include "shim/support/path.h"

#include <fnmatch.h>
#include <stdlib.h>

const struct catalog_entry catalog[] = {
    {"cpu", "profile", "cpu", 2, .is_timed = true},
    {"last-minute-cpu", NULL, "cpu", 2, .is_timed = true, .is_part = true},
    {"wall", "fgprof", "time", 2, .is_timed = true},
    {"last-minute-wall", NULL, "time", 2, .is_timed = true, .is_part = true},
    {"faults", NULL, "faults", 2, .is_timed = true},
    {"heap", .column = "inuse_space", 4},
    {"allocs", .column = "alloc_space", 4},
    {"peak", .column = "inuse_space", 2},
    {"leaks", .column = "inuse_space", 2},
    {"mmap", .column = "inuse_space", 2},
    {"mutex", .column = "delay", 2},
    {"block", .column = "delay", 2},
    {"stalls", .column = "delay", 2},
    {"goroutine", "threads", .column = "goroutine", 1},
    {"threadcreate", .column = "threadcreate", 1},
    {0},
};

const struct catalog_entry *catalog_find(const char *name) {
    for (const struct catalog_entry *entry = catalog; entry->name; entry++)
        if (strcasecmp(name, entry->name) == 0 ||
            (entry->route && strcasecmp(name, entry->route) == 0))
            return entry;
    return NULL;
}

bool catalog_fits(const struct catalog_entry *entry, const struct profile *profile) {
    return profile->shape.value_count == entry->column_count &&
           profile_find_column(profile, entry->column) >= 0;
}

// What follows `word` and is not a letter, or NULL.
static const char *skip_word(const char *name, const char *word) {
    return word && strncmp(name, word, strlen(word)) == 0 && strchr(".-_", name[strlen(word)])
               ? name + strlen(word)
               : NULL;
}

struct catalog_name catalog_read_name(const char *path) {
    const char *base = path_base_name(path), *rest = skip_word(base, "crash");
    struct catalog_name name = {.stamp = ""};
    for (const struct catalog_entry *entry = catalog; entry->name && !rest; entry++)
        if ((rest = skip_word(base, entry->name)) || (rest = skip_word(base, entry->route)))
            name.entry = entry;
    if (name.entry && strcmp(rest, ".pb.gz") == 0)
        name.form = NAME_IN_BUNDLE;
    if (!rest || *rest != '-')
        return name;
    const char *stamp = rest + 1 + strspn(rest + 1, "0123456789");
    if (fnmatch(name.entry ? "-????????T??????.???Z.pb.gz" : "-????????T??????.???Z.txt", stamp, 0))
        return name;
    return (struct catalog_name){name.entry, name.entry ? NAME_IN_DIRECTORY : NAME_OF_CRASH,
                                 strtoll(rest + 1, NULL, 10), stamp};
}
