#include "shim/profiles/threads/open_files.h"

#include "shim/base/io/file.h"
#include "shim/support/hash.h"
#include "shim/support/utf8.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILES = 1024 };

static uint64_t key_of(const char *name) {
    return hash_bytes(0, name, strlen(name));
}

bool open_files_read_name(pid_t thread, int descriptor, char name[OPEN_FILES_NAME_SIZE]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/task/%d/fd/%d", thread, descriptor);
    if (descriptor < 0 ||
        readlink(link, memset(name, 0, OPEN_FILES_NAME_SIZE), OPEN_FILES_NAME_SIZE) <= 0)
        return false;
    if (name[OPEN_FILES_NAME_SIZE - 1])
        utf8_mark_cut(name, OPEN_FILES_NAME_SIZE);
    return true;
}

const struct open_file *open_files_find(struct open_files *files, pid_t thread, int descriptor) {
    static const struct open_file others = {"[other files]"};
    char name[OPEN_FILES_NAME_SIZE];
    if (!open_files_read_name(thread, descriptor, name) ||
        (!files->files && !(files->files = ARENA_NEW(files->arena, struct open_file, MAX_FILES))))
        return NULL;
    uint32_t *number = table_find(&files->numbers, key_of(name));
    if (!number && files->count < MAX_FILES &&
        (number = table_put(&files->numbers, key_of(name)))) {
        files->files[files->count].name = arena_format(files->arena, "%s", name);
        *number = (uint32_t)++files->count;
    }
    return number ? &files->files[*number - 1] : &others;
}

static const char *field_of(const char *line, int index) {
    for (line += strspn(line, " "); index-- > 0; line += strspn(line, " "))
        line += strcspn(line, " ");
    return line;
}

// The kernel writes an address as words in hex, and then a colon and the port.
static const char *format_address(struct arena *arena, const char *field) {
    uint32_t words[4] = {0};
    size_t count = strcspn(field, ":") / 8;
    for (size_t i = 0; i < count && i < COUNT_OF(words); i++) {
        char digits[9] = "";
        words[i] = (uint32_t)strtoul(memcpy(digits, field + 8 * i, 8), NULL, 16);
    }
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof host);
    unsigned long port = field[8 * count] ? strtoul(field + 8 * count + 1, NULL, 16) : 0;
    return arena_format(arena, count == 1 ? "%s:%lu" : "[%s]:%lu", host, port);
}

struct listing {
    struct open_files *files;
    const char *protocol;
};

static void describe(const char *line, void *argument) {
    const struct listing *listing = argument;
    struct arena *arena = listing->files->arena;
    bool is_unix = strcmp(listing->protocol, "unix") == 0;
    char name[32];
    snprintf(name, sizeof name, "socket:[%lu]", strtoul(field_of(line, is_unix ? 6 : 9), NULL, 10));
    const uint32_t *number = table_find(&listing->files->numbers, key_of(name));
    if (!number)
        return;
    listing->files->files[*number - 1].name =
        is_unix ? arena_format(arena, "%s unix:%s", name, field_of(line, 7))
                : arena_format(arena, "%s %.3s %s->%s", name, listing->protocol,
                               format_address(arena, field_of(line, 1)),
                               format_address(arena, field_of(line, 2)));
}

static bool has_bare_socket(const struct open_files *files) {
    for (size_t i = 0; i < files->count; i++)
        if (strncmp(files->files[i].name, "socket:", 7) == 0 && !strchr(files->files[i].name, ' '))
            return true;
    return false;
}

void open_files_describe_sockets(struct open_files *files) {
    static const char *const protocols[] = {"unix", "tcp", "tcp6", "udp", "udp6"};
    for (size_t i = 0; i < COUNT_OF(protocols) && has_bare_socket(files); i++)
        file_each_line(arena_format(files->arena, "/proc/self/net/%s", protocols[i]), describe,
                       &(struct listing){files, protocols[i]});
}
