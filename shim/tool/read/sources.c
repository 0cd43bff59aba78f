#include "shim/tool/read/sources.h"

#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/read/fetch.h"
#include "shim/tool/read/gunzip.h"
#include "shim/tool/read/input.h"
#include "shim/tool/read/pprof_file.h"
#include "shim/tool/read/untar.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// What one archive's files may hold in all, once they are decompressed too.
#define LARGEST_CONTENTS (1 * GIB)

struct file {
    const char *path;
    struct catalog_name name;
    const char *bytes; // or NULL if they are on disk
    size_t size;
};

struct files {
    struct file *items;
    size_t count, capacity;
};

static void add_file(struct files *files, const char *path, const char *bytes, size_t size) {
    allocator_reserve(&memory_lasting()->allocator, &files->items, &files->capacity,
                      files->count + 1, sizeof *files->items);
    files->items[files->count++] = (struct file){path, catalog_read_name(path), bytes, size};
}

static void read_path(struct buffer *out, const char *path) {
    int descriptor = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0)
        message_fail("can't open %s: %s", path, strerror(errno));
    memory_set_subject(path);
    input_read(out, descriptor, path);
    close(descriptor);
}

static void decompress(struct buffer *input, const char *name) {
    memory_set_subject(name);
    const char *problem = gunzip_unpack(input, INPUT_LARGEST);
    if (problem == gunzip_too_large)
        message_fail("%s %s: the limit is %d MiB", name, problem, INPUT_LARGEST >> 20);
    if (problem)
        message_fail("%s %s", name, problem);
}

static void add_profile(struct sums *sums, const struct buffer *input, const struct file *file) {
    const char *problem = NULL, *column = sums->column;
    struct profile *profile =
        pprof_file_read(input->allocator, input->bytes, input->size, &column, &problem);
    if (!profile) {
        const char *mistake = input_recognize(input);
        message_fail("%s %s", file->path, mistake ? mistake : problem);
    }
    if (column != sums->column)
        sums->column = arena_format(memory_lasting(), "%s", column);
    sums_add(sums, profile, file->path, &file->name);
    memory_set_subject(NULL);
}

static int newest_first(const void *left, const void *right) {
    const struct file *first = left, *second = right;
    int order = strcmp(second->name.stamp, first->name.stamp);
    return order ? order : strcmp(first->path, second->path);
}

static bool has_form(const struct files *files, unsigned form) {
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].name.form == form)
            return true;
    return false;
}

// Takes those that the shim has named: as in a PPROF_DIR if there are any, or else as in a bundle.
static void add_own_files(struct sums *sums, struct files *files, const char *source) {
    unsigned form = has_form(files, NAME_IN_DIRECTORY) ? NAME_IN_DIRECTORY : NAME_IN_BUNDLE;
    if (source && !has_form(files, form))
        message_fail("%s has no file named like cpu-PID-TIME.pb.gz or cpu.pb.gz%s", source,
                     has_form(files, NAME_OF_CRASH) ? ", only the text of a crash"
                     : files->count                 ? ": name any other profile itself"
                                    : ": it is empty. A program writes its files as it ends");
    sums->is_collection |= source != NULL;
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, newest_first);
    int64_t pid = 0;
    for (size_t i = 0; i < files->count; i++) {
        pid = pid ? pid : files->items[i].name.pid;
        sums->names_comments |= files->items[i].name.pid && files->items[i].name.pid != pid;
    }
    size_t contents = 0;
    for (const struct file *file = files->items; file < files->items + files->count; file++) {
        if (file->name.form == NAME_OF_CRASH && sums->crash_count++ == 0)
            sums->latest_crash = file->path;
        // A running program removes its oldest files.
        if (file->name.form != form || (!file->bytes && access(file->path, F_OK) != 0))
            continue;
        struct arena work;
        memory_start(&work);
        struct buffer input = {.allocator = &work.allocator};
        if (file->bytes)
            buffer_append(&input, file->bytes, file->size);
        else
            read_path(&input, file->path);
        decompress(&input, file->path);
        if (file->bytes && (contents += input.size) > LARGEST_CONTENTS)
            message_fail("%s is too large: the limit for all its profiles is 1 GiB", source);
        add_profile(sums, &input, file);
        arena_release(&work);
    }
}

static void add_archive(struct sums *sums, const struct buffer *input, const char *source) {
    struct untar list = untar_list(input->allocator, input->bytes, input->size);
    if (list.problem)
        message_fail("%s %s", source, list.problem);
    struct files files = {0};
    for (const struct untar_file *file = list.files; file < list.files + list.count; file++)
        add_file(&files, arena_format(memory_lasting(), "%s/%s", source, file->path), file->bytes,
                 file->size);
    add_own_files(sums, &files, source);
}

// All that a shell's * would match. NULL, or else why it can't be listed.
static const char *list_directory(const char *path, struct files *files) {
    DIR *directory = opendir(path);
    if (!directory)
        return strerror(errno);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (*entry->d_name != '.')
            add_file(files, arena_format(memory_lasting(), "%s%s%s", path, slash, entry->d_name),
                     NULL, 0);
    closedir(directory);
    // Opening a FIFO would wait for ever.
    for (struct file *file = files->items; file < files->items + files->count; file++) {
        struct stat status;
        if (file->name.form && (stat(file->path, &status) != 0 || !S_ISREG(status.st_mode)))
            file->name.form = NAME_OTHER;
    }
    return NULL;
}

static void add_directory(struct sums *sums, const char *path) {
    struct files files = {0};
    const char *problem = list_directory(path, &files);
    if (problem)
        message_fail("can't open %s: %s", path, problem);
    add_own_files(sums, &files, path);
}

static void add_source(struct sums *sums, const char *source) {
    struct stat status;
    bool exists = stat(source, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        return add_directory(sums, source);
    struct arena work;
    memory_start(&work);
    struct buffer input = {.allocator = &work.allocator};
    struct file file = {source, .name = catalog_read_name(source)};
    struct url url;
    if (strcmp(source, "-") == 0) {
        if (isatty(STDIN_FILENO))
            message_fail("standard input is a terminal: pipe a profile into it, or name a file");
        input_read(&input, STDIN_FILENO, file.path = "standard input");
    } else if (!exists && url_parse(source, &url)) {
        file = (struct file){url.name, .name = catalog_read_name(url.path)};
        fetch_url(&input, &url);
    } else {
        read_path(&input, source);
    }
    decompress(&input, file.path);
    if (untar_is_archive(input.bytes, input.size))
        add_archive(sums, &input, file.path);
    else
        add_profile(sums, &input, &file);
    arena_release(&work);
}

// How many of the sources are in the same folder as the first, one after another.
static size_t count_siblings(const char **sources, size_t count) {
    size_t length = (size_t)(path_base_name(*sources) - *sources), siblings = 1;
    while (siblings < count && strncmp(sources[siblings], *sources, length) == 0 &&
           !strchr(sources[siblings] + length, '/'))
        siblings++;
    return siblings;
}

// If the sources are what `DIRECTORY/*` gives for a PPROF_DIR or an unpacked bundle, adds that.
static bool add_as_directory(struct sums *sums, const char **sources, size_t count) {
    int length = (int)(path_base_name(*sources) - *sources);
    const char *path = length ? arena_format(memory_lasting(), "%.*s", length, *sources) : ".";
    struct files files = {0};
    if (count < 2 || list_directory(path, &files) || files.count != count)
        return false;
    bool is_ours = has_form(&files, NAME_IN_DIRECTORY);
    for (size_t i = 0; i < count; i++) {
        if (access(sources[i], F_OK) != 0)
            return false;
        is_ours |= strcmp(path_base_name(sources[i]), "about.txt") == 0;
    }
    if (is_ours)
        add_own_files(sums, &files, path);
    return is_ours;
}

struct sums *sources_read(const struct option_list *sources, const struct options *options) {
    struct sums *sums = sums_create(options);
    struct files dated = {0};
    for (const char **next = sources->items, **end = next + sources->count; next < end;) {
        size_t count = count_siblings(next, (size_t)(end - next));
        bool is_added = add_as_directory(sums, next, count);
        for (; count-- > 0; next++) {
            if (!is_added && catalog_read_name(*next).pid && access(*next, F_OK) == 0)
                add_file(&dated, *next, NULL, 0);
            else if (!is_added)
                add_source(sums, *next);
        }
    }
    add_own_files(sums, &dated, NULL);
    if (sums->count == 0)
        message_fail("%s is the text of a crash, not a profile", sums->latest_crash);
    sums_finish(sums);
    return sums;
}
