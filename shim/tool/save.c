#include "shim/tool/save.h"

#include "encoder/pprof.h"
#include "shim/base/clock.h"
#include "shim/server/pages/flame.h"
#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// These return 0 or an errno.

static int write_all(int descriptor, const struct buffer *contents) {
    for (size_t done = 0; done < contents->size;) {
        ssize_t size = write(descriptor, contents->bytes + done, contents->size - done);
        if (size >= 0)
            done += (size_t)size;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else
            return errno == EPIPE ? 0 : errno;
    }
    return 0;
}

static int write_and_close(int descriptor, const struct buffer *contents) {
    if (descriptor < 0)
        return errno;
    int error = write_all(descriptor, contents);
    return close(descriptor) != 0 && !error ? errno : error;
}

// A device or a pipe is written in place. A file is replaced, and a link to it is kept.
static int write_file(const char *path, const struct buffer *contents) {
    struct stat status = {.st_mode = S_IFREG | 0666};
    char target[PATH_MAX];
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_and_close(open(path, O_WRONLY | O_NOCTTY), contents);
    path = realpath(path, target) ? target : path;
    const char *draft = memory_format("%.*s.pprofshim-report-%" PRIx64,
                                      (int)(path_base_name(path) - path), path, clock_now());
    int error =
        write_and_close(open(draft, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & 0777), contents);
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

static bool is_stdout(const char *path) {
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static void save(const char *path, const struct buffer *contents) {
    if (is_stdout(path) && isatty(STDOUT_FILENO))
        message_fail("standard output is a terminal: name a file to write");
    if (is_stdout(path))
        return save_print(contents);
    int error = write_file(path, contents);
    if (error)
        message_fail("can't write %s: %s", path, strerror(error));
}

void save_print(const struct buffer *text) {
    int error = write_all(STDOUT_FILENO, text);
    if (error)
        message_fail("can't write to standard output: %s", strerror(error));
}

void save_files(const struct options *options, const struct section *section, bool is_change) {
    struct profile *profile = section->profile;
    struct buffer page = {.allocator = profile->allocator}, file = page;
    if (options->html) {
        for (size_t i = 0; i < profile->sample_count; i++)
            is_change |= profile->samples[i].values[section->column] < 0;
        flame_write_head(&page, &(struct flame_head){section->name, processes_program(profile),
                                                     .is_file = true});
        flame_write_profile(&page, profile, &(struct flame_view){section->column, is_change, ""});
        save(options->html, &page);
    }
    if (options->output) {
        profile->shape.default_type = profile->shape.values[section->column].type;
        pprof_write(&file, profile, SIZE_MAX, SIZE_MAX);
        save(options->output, &file);
    }
}

bool save_takes_stdout(const struct options *options) {
    return is_stdout(options->html) || is_stdout(options->output);
}
