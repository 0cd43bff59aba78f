#include "shim/base/io/log.h"

#include "shim/base/arch.h"
#include "shim/base/io/task.h"
#include "shim/support/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_LINE = 512, MAX_HELD = 24 };

enum postponement { POSTPONED_NONE, POSTPONED_OWN, POSTPONED_INHERITED, POSTPONED_PRINTED };

struct held_line {
    _Atomic enum log_level level; // off until the text is whole, and again once it is printed
    char text[LONGEST_LINE];
};

static SPARSE struct held_line held[MAX_HELD];
static _Atomic size_t held_count;
static SPARSE char postponed[LONGEST_LINE];
static _Atomic enum postponement postponement;
static bool is_holding;
static enum log_level allowed = LOG_LEVEL_ERROR;
static struct stat first_stderr;

static bool is_first_stderr(int number) {
    struct stat now = {0};
    return KERNEL(fstat, number, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

static void write_all(int number, const char *text, size_t size) {
    // Block signals here: local_enter would not at load, when `in_shim` is already set.
    uint64_t all = UINT64_MAX, mask = 0;
    KERNEL(rt_sigprocmask, SIG_BLOCK, &all, &mask, sizeof all);
    long count = 0;
    while (size > 0 && (count = KERNEL(write, number, text, size)) > 0) {
        text += count;
        size -= (size_t)count;
    }
    // Take back the SIGPIPE or SIGXFSZ that a failed write has raised, since it could kill the
    // host.
    uint64_t raised = UINT64_C(1) << ((count == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
    if (count == -EPIPE || count == -EFBIG)
        KERNEL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

void log_write(const char *text, size_t size) {
    if (is_first_stderr(STDERR_FILENO))
        write_all(STDERR_FILENO, text, size);
}

SERVER_ONLY static bool write_from_server(const char *text) {
    struct descriptor file;
    struct stat now;
    const char *path = "/proc/self/fd/2";
    if (stat(path, &now) != 0 || now.st_ino != first_stderr.st_ino ||
        !descriptor_adopt(&file,
                          open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)))
        return false;
    if (is_first_stderr(descriptor_number(&file)))
        write_all(descriptor_number(&file), text, strlen(text));
    descriptor_close(&file);
    return true;
}

static void hold(enum log_level level, const char *text) {
    size_t slot = atomic_fetch_add(&held_count, 1);
    if (slot < MAX_HELD) {
        memcpy(held[slot].text, text, strlen(text) + 1);
        held[slot].level = level;
    }
}

CHECKS_ITS_CONTEXT static void print(enum log_level level, const char *text) {
    if (!is_holding && !task_is_this_thread())
        log_write(text, strlen(text));
    else if (is_holding || !write_from_server(text))
        hold(level, text);
}

__attribute__((format(printf, 2, 0))) static void compose(char text[LONGEST_LINE],
                                                          const char *format, va_list arguments) {
    size_t length = (size_t)(stpcpy(text, "pprofshim: ") - text);
    size_t size = LONGEST_LINE - length - 1;
    if (vsnprintf(text + length, size, format, arguments) >= (int)size)
        utf8_mark_cut(text + length, size);
    for (; text[length]; length++)
        if ((unsigned char)text[length] < ' ' || text[length] == '\x7f')
            text[length] = '?';
    memcpy(text + length, "\n", sizeof "\n");
}

void log_line(enum log_level level, const char *format, ...) {
    if (level > allowed && !is_holding)
        return;
    int host_errno = errno;
    char text[LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    compose(text, format, arguments);
    va_end(arguments);
    print(level, text);
    errno = host_errno;
}

void log_postpone(const char *format, ...) {
    if (postponement != POSTPONED_NONE)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(postponed, format, arguments);
    va_end(arguments);
    postponement = POSTPONED_OWN;
}

bool log_drop_postponed(void) {
    return atomic_exchange(&postponement, POSTPONED_NONE) == POSTPONED_PRINTED;
}

void log_print_postponed(void) {
    enum postponement found = postponement;
    if ((found == POSTPONED_OWN || found == POSTPONED_INHERITED) &&
        atomic_compare_exchange_strong(&postponement, &found, POSTPONED_PRINTED) &&
        allowed >= LOG_LEVEL_ERROR)
        log_write(postponed, strlen(postponed));
}

void log_start(void) {
    KERNEL(fstat, STDERR_FILENO, &first_stderr);
    is_holding = true;
}

static void empty_held(enum log_level printed) {
    for (size_t i = 0; i < held_count && i < MAX_HELD; i++) {
        enum log_level level = atomic_exchange(&held[i].level, LOG_LEVEL_OFF);
        if (level != LOG_LEVEL_OFF && level <= printed)
            log_write(held[i].text, strlen(held[i].text));
    }
}

void log_flush(void) {
    empty_held(allowed);
}

// An inherited line is not printed here: a forked child that redirects its stderr is most likely
// about to run a command.
void log_before_losing_stderr(void) {
    log_flush();
    if (postponement == POSTPONED_OWN)
        log_print_postponed();
}

void log_release(enum log_level level) {
    allowed = level;
    is_holding = false;
    log_flush();
}

void log_discard(void) {
    empty_held(LOG_LEVEL_OFF);
}

void log_after_fork(void) {
    log_discard();
    held_count = 0;
    if (postponement == POSTPONED_OWN)
        postponement = POSTPONED_INHERITED;
}
