#include "shim/tool/names/debug_dirs.h"

#include "shim/report/builder.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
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
static size_t root_count;
static struct entry *entries; // in order of key, and the best first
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
    struct arena *lasting = memory_lasting();
    allocator_reserve(&lasting->allocator, &entries, &entry_capacity, entry_count + 1,
                      sizeof *entries);
    entries[entry_count++] = (struct entry){arena_format(lasting, "%s", key),
                                            arena_format(lasting, "%s", path), level, root};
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

struct walk {
    struct arena arena;
    struct root *root;
    struct table seen; // the hashes of the directories' inodes, since links may form a loop
    const char **directories;
    size_t count, capacity, files;
};

// Links are followed: some build trees are made of them.
static void visit(struct walk *walk, const char *path) {
    enum { FILES_BETWEEN_PROGRESS = 4096 };
    struct stat status;
    if (stat(path, &status) != 0) {
        walk->root->unreadable += errno == EACCES;
    } else if (S_ISREG(status.st_mode) && status.st_size >= (off_t)sizeof(Elf64_Ehdr)) {
        add_file(walk->root, path);
        if (++walk->files % FILES_BETWEEN_PROGRESS == 0)
            message_progress("read %zu files in %s", walk->files, walk->root->path);
    } else if (S_ISDIR(status.st_mode) &&
               (*table_put(&walk->seen, hash_word(hash_word(0, status.st_dev), status.st_ino)))++ ==
                   0) {
        allocator_reserve(&walk->arena.allocator, &walk->directories, &walk->capacity,
                          walk->count + 1, sizeof *walk->directories);
        walk->directories[walk->count++] = arena_format(&walk->arena, "%s", path);
    }
}

static void add_root(struct root *root) {
    struct walk walk = {.root = root, .seen.allocator = &walk.arena.allocator};
    struct buffer path = {.allocator = &walk.arena.allocator};
    memory_start(&walk.arena);
    visit(&walk, root->path);
    for (size_t i = 0; i < walk.count; i++) {
        DIR *directory = opendir(walk.directories[i]);
        root->unreadable += !directory;
        for (struct dirent *entry; directory && (entry = readdir(directory));) {
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                continue;
            path.size = 0;
            buffer_format(&path, "%s/%s", walk.directories[i], entry->d_name);
            visit(&walk, path.bytes);
        }
        if (directory)
            closedir(directory);
    }
    message_end_progress();
    arena_release(&walk.arena);
}

static int compare_entries(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct entry *first = left, *second = right;
    int order = strcmp(first->key, second->key);
    order = order ? order : SORT_ORDER(second->level, first->level);
    order = order ? order : SORT_ORDER(first->root, second->root);
    return order ? order : strcmp(first->path, second->path);
}

// The first entry with this key, or where it would be.
static size_t find_first(const char *key) {
    static bool has_read;
    for (size_t i = 0; !has_read && i < root_count; i++)
        add_root(&roots[i]);
    if (!has_read)
        sort(&memory_lasting()->allocator, entries, entry_count, sizeof *entries, compare_entries,
             NULL);
    has_read = true;
    size_t low = 0, high = entry_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(entries[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_key(size_t index, const char *key) {
    return index < entry_count && strcmp(entries[index].key, key) == 0;
}

const char *debug_dirs_find(const char *build_id, enum debug_level *level) {
    size_t first = find_first(build_id);
    for (size_t i = first; has_key(i, build_id); i++) {
        if (entries[i].level == DEBUG_NONE)
            entries[i].root->stripped = entries[i].path;
        else
            entries[i].root->is_used = true;
    }
    *level = has_key(first, build_id) ? entries[first].level : DEBUG_NONE;
    return *level == DEBUG_NONE ? NULL : entries[first].path;
}

const char *debug_dirs_find_named(const char *name, size_t index) {
    index += find_first(name);
    if (!has_key(index, name))
        return NULL;
    entries[index].root->is_used = true;
    return entries[index].path;
}

static const char *explain(const struct root *root) {
    struct arena *lasting = memory_lasting();
    if (root->stripped)
        return arena_format(lasting, "%s is the right build, but is stripped", root->stripped);
    if (root->unreadable)
        return arena_format(lasting, "%zu of its files or directories could not be read",
                            root->unreadable);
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
