#include "shim/output/tree/link.h"

#include "shim/base/config/settings.h"
#include "shim/group/siphash.h"
#include "shim/process/self.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#define ASSIGNMENT "PPROF_SUMMARY="

enum { BACKLOG = 4096 };

struct link link_own;

// The kernel's random bytes are also the stack protector's secret, so only their hashes get out.
void link_create(void) {
    struct siphash_key key;
    memcpy(&key, (const void *)getauxval(AT_RANDOM), sizeof key);
    link_own =
        (struct link){self.id, siphash(key, "n", 1), siphash(key, "p", 1), siphash(key, "a", 1)};
}

bool link_inherit(void) {
    const char *value = getenv("PPROF_SUMMARY");
    char *next = value ? strstr(value, SETTINGS_SUMMARY_LINK) : NULL;
    if (!next)
        return false;
    uint64_t words[4] = {0};
    next = strchr(next, ':');
    for (size_t i = 0; i < COUNT_OF(words) && *next == ':'; i++)
        words[i] = strtoull(next + 1, &next, 16);
    link_own = (struct link){(int64_t)words[0], words[1], words[2], words[3]};
    return true;
}

// setenv would use the host's heap, and bash has one of its own that does nothing this early.
void link_export(void) {
    static char entry[128] = ASSIGNMENT "off";
    if (link_own.root)
        snprintf(entry, sizeof entry,
                 ASSIGNMENT SETTINGS_SUMMARY_LINK "%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64,
                 link_own.root, link_own.name, link_own.password, link_own.answer);
    for (char **variable = environ; *variable; variable++) {
        if (strncmp(*variable, ASSIGNMENT, strlen(ASSIGNMENT)) != 0)
            continue;
        *variable = entry;
        // Some programs clear everything from argv[0] to the end of the last variable, for a title.
        if (!variable[1] && variable > environ) {
            variable[0] = variable[-1];
            variable[-1] = entry;
        }
    }
}

SIGNAL_SAFE static int open_socket(bool listens) {
    struct sockaddr_un name = {AF_UNIX, "\0pprofshim/summary/"};
    char *end = name.sun_path + 1 + strlen(name.sun_path + 1);
    for (uint64_t rest = link_own.name; rest; rest /= 16)
        *end++ = "0123456789abcdef"[rest % 16];
    size_t size = (size_t)(end - (char *)&name);
    long number = KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (number < 0)
        return (int)number;
    long error = listens ? KERNEL(bind, number, &name, size) : KERNEL(connect, number, &name, size);
    if (listens && !error)
        error = KERNEL(listen, number, BACKLOG);
    if (error)
        KERNEL(close, number);
    return (int)(error ? error : number);
}

int link_connect(void) {
    return open_socket(false);
}

int link_listen(void) {
    return open_socket(true);
}

SIGNAL_SAFE static int64_t add_times(struct timeval left, struct timeval right) {
    return (left.tv_sec + right.tv_sec) * SECOND + (left.tv_usec + right.tv_usec) * MICROSECOND;
}

struct link_usage link_read_usage(void) {
    struct rusage own = {0}, children = {0};
    KERNEL(getrusage, RUSAGE_SELF, &own);
    KERNEL(getrusage, RUSAGE_CHILDREN, &children);
    return (struct link_usage){add_times(own.ru_utime, children.ru_utime),
                               add_times(own.ru_stime, children.ru_stime),
                               children.ru_maxrss * (int64_t)KIB};
}

const struct report_kind *link_kind(enum link_section section) {
    static const char names[LINK_PROFILES][8] = {"profile", "peak", "allocs", "wall"};
    return kinds_find(names[section]);
}
