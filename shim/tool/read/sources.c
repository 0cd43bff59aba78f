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
    input_read(out, descriptor, path);
    close(descriptor);
}

static void decompress(struct buffer *input, const char *name) {
    const char *problem = gunzip_unpack(input, PPROF_LARGEST_FILE);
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
        sums->column = memory_format("%s", column);
    sums_add(sums, profile, file->path, &file->name);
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
        if (file->name.form != form ||
            (!file->bytes && access(file->path, F_OK) != 0 && errno == ENOENT))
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
        add_file(&files, memory_format("%s/%s", source, file->path), file->bytes, file->size);
    add_own_files(sums, &files, source);
}

// Opening a FIFO would wait for ever.
static void add_directory(struct sums *sums, const char *path) {
    DIR *directory = opendir(path);
    if (!directory)
        message_fail("can't open %s: %s", path, strerror(errno));
    struct files files = {0};
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *own = memory_format("%s%s%s", path, slash, entry->d_name);
        struct stat status;
        if (*entry->d_name != '.' && (stat(own, &status) != 0 || S_ISREG(status.st_mode)))
            add_file(&files, own, NULL, 0);
    }
    closedir(directory);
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

// Among the sources, the file that every bundle has shows that they are `BUNDLE/*`.
static bool is_in_bundle(const struct option_list *sources, const char *source) {
    const char *about =
        memory_format("%.*sabout.txt", (int)(path_base_name(source) - source), source);
    for (size_t i = 0; i < sources->count; i++)
        if (strcmp(sources->items[i], about) == 0)
            return true;
    return false;
}

struct sums *sources_read(const struct option_list *sources, const struct options *options) {
    struct sums *sums = sums_create(options);
    struct files dated = {0};
    for (size_t i = 0; i < sources->count; i++) {
        const char *source = sources->items[i];
        struct catalog_name name = catalog_read_name(source);
        if (name.pid && access(source, F_OK) == 0)
            add_file(&dated, source, NULL, 0);
        else if (name.form == NAME_IN_BUNDLE || !is_in_bundle(sources, source))
            add_source(sums, source);
    }
    add_own_files(sums, &dated, NULL);
    if (sums->count == 0)
        message_fail("%s is %s, not a profile", *sources->items,
                     sums->crash_count ? "the text of a crash" : "a bundle's text");
    sums_finish(sums);
    return sums;
}
