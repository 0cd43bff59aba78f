#include "shim/tool/names/debug_dirs.h"

#include "shim/report/builder.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/symbols/sources.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

struct root {
    const char *path;
    bool is_directory, is_used;
    size_t elf_files, unreadable;
    const char *stripped; // or NULL: a file of a build that was sought, which has no names
};

// A file has an entry for its build id, and one for its name if debug information may refer to it.
struct entry {
    const char *key, *path;
    enum debug_level level;
    struct root *root;
};

static struct root *roots;
static size_t root_count, roots_read;
static struct entry *entries;
static size_t entry_count, entry_capacity;

enum debug_level debug_dirs_level(struct image *image) {
    // What dwz shares may be strings alone.
    if (image_find_section(image, ".debug_info") ||
        (image->header.e_type == ET_REL && image_find_section(image, ".debug_str")))
        return DEBUG_LINES;
    return image_find_section(image, ".symtab") ? DEBUG_SYMBOLS : DEBUG_NONE;
}

void debug_dirs_start(const struct option_list *paths) {
    root_count = paths->count;
    roots = ARENA_NEW(memory_lasting(), struct root, root_count);
    for (size_t i = 0; i < root_count; i++) {
        struct stat status;
        if (stat(paths->items[i], &status) != 0 || access(paths->items[i], R_OK) != 0)
            message_fail("--debug-dir %s: %s", paths->items[i], strerror(errno));
        roots[i] = (struct root){paths->items[i], .is_directory = S_ISDIR(status.st_mode)};
    }
}

bool debug_dirs_are_given(void) {
    return root_count > 0;
}

static void add_entry(struct root *root, const char *key, const char *path,
                      enum debug_level level) {
    allocator_reserve(&memory_lasting()->allocator, &entries, &entry_capacity, entry_count + 1,
                      sizeof *entries);
    entries[entry_count++] = (struct entry){memory_format("%s", key), path, level, root};
}

static void add_file(struct root *root, const char *path) {
    struct work work;
    struct image image;
    work_start(&work, INT64_MAX, 0);
    if (image_open_file(&image, &work, path)) {
        uint8_t id[MODULE_BUILD_ID_MAX];
        size_t size = image_read_build_id(&image, id);
        root->elf_files++;
        if (size)
            add_entry(root, builder_format_build_id(id, size).text, path, debug_dirs_level(&image));
        else if (image_find_section(&image, ".debug_cu_index"))
            add_entry(root, SOURCES_PACKAGES, path, DEBUG_LINES);
        else if (image_find_section(&image, ".debug_info.dwo") ||
                 image_find_section(&image, ".debug_sup"))
            add_entry(root, path_base_name(path), path, DEBUG_LINES);
    } else {
        root->unreadable += access(path, R_OK) != 0;
    }
    image_close(&image);
    work_end(&work);
}

// Links are followed, since some build trees are made of them. They may form a loop, so `seen` has
// the hashes of the directories' inodes.
static void visit(struct root *root, struct table *seen, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        root->unreadable += errno == EACCES;
    } else if (S_ISREG(status.st_mode)) {
        add_file(root, path);
        message_progress("reading %s: %zu ELF files so far", root->path, root->elf_files);
    } else if (S_ISDIR(status.st_mode) &&
               (*table_put(seen, hash_word(hash_word(0, status.st_dev), status.st_ino)))++ == 0) {
        struct dirent **names = NULL;
        int count = scandir(path, &names, NULL, alphasort);
        root->unreadable += count < 0;
        for (int i = 0; i < count; free(names[i++]))
            if (strcmp(names[i]->d_name, ".") != 0 && strcmp(names[i]->d_name, "..") != 0)
                visit(root, seen, memory_format("%s/%s", path, names[i]->d_name));
        free((void *)names);
    }
}

// The next entry with this key after `entry`, or the first after NULL. NULL if there is none.
static const struct entry *find_next(const char *key, const struct entry *entry) {
    for (; roots_read < root_count; roots_read++) {
        struct table seen = {.allocator = &memory_lasting()->allocator};
        visit(&roots[roots_read], &seen, roots[roots_read].path);
        message_end_progress();
    }
    for (size_t i = entry ? (size_t)(entry - entries) + 1 : 0; i < entry_count; i++)
        if (strcmp(entries[i].key, key) == 0)
            return &entries[i];
    return NULL;
}

const char *debug_dirs_find(const char *build_id, enum debug_level *level) {
    const char *best = NULL;
    *level = DEBUG_NONE;
    for (const struct entry *entry = NULL; (entry = find_next(build_id, entry));) {
        entry->root->is_used |= entry->level != DEBUG_NONE;
        if (entry->level == DEBUG_NONE)
            entry->root->stripped = entry->path;
        best = entry->level > *level ? entry->path : best;
        *level = entry->level > *level ? entry->level : *level;
    }
    return best;
}

const char *debug_dirs_find_named(const char *name, size_t index) {
    const struct entry *entry = find_next(name, NULL);
    while (entry && index-- > 0)
        entry = find_next(name, entry);
    if (entry)
        entry->root->is_used = true;
    return entry ? entry->path : NULL;
}

static const char *explain(const struct root *root) {
    if (root->stripped)
        return memory_format("%s is the right build, but is stripped", root->stripped);
    if (root->unreadable)
        return memory_format("%zu of its files or directories could not be read", root->unreadable);
    if (root->elf_files)
        return root->is_directory ? "its files are of other builds" : "it is of another build";
    return root->is_directory ? "it has no ELF file; a package must be unpacked first"
                              : "it is not a whole ELF file; a package must be unpacked first";
}

bool debug_dirs_tell_unused(const char *wanted) {
    bool has_told = false;
    for (const struct root *root = roots; root < roots + root_count; root++)
        if (!root->is_used) {
            message_note("--debug-dir %s matches nothing: %s", root->path, explain(root));
            has_told = true;
        }
    if (has_told)
        message_note("debug files are wanted for %s", wanted);
    return has_told;
}
