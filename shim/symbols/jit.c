#include "shim/symbols/jit.h"

#include "shim/base/io/file.h"
#include "shim/base/io/proc_stat.h"
#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/process/self.h"
#include "shim/support/buffer.h"
#include "shim/support/hash.h"
#include "shim/support/sort.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// 4 MiB, touched as it fills.
enum { MAX_RECORDS = 1 << 18 };
enum { CHUNK = 16 * KIB, FINGERPRINTED = 256, RECORDS_BETWEEN_PACES = 256 };
// File times are coarse, and the calendar may be adjusted.
#define CLOCK_SLACK (2 * SECOND)

struct record {
    uint64_t start;
    uint32_t size;
    uint32_t offset; // of its line in the file
};

// The index of the map's newest lines. Tasks share it, and it is consistent at every yield.
// Records' numbers only rise, so a task that resumes can tell by `first` which have been
// overwritten.
static SERVER_STATE struct {
    struct record *ring;
    uint64_t first, end;
    bool has_dropped;

    ino_t inode;
    uint64_t consumed;
    bool is_inside_line; // one that is longer than a chunk
    uint64_t fingerprint;
} map;

static const struct profile_line unknown = {"[unknown]", "[unknown]", "", 0, 0};

// On the calendar, or 0 if it is not known.
static int64_t process_start(void) {
    struct proc_stat stat;
    if (!proc_stat_read(&stat, "/proc/self/stat"))
        return 0;
    return clock_calendar() - clock_uptime() +
           proc_stat_number(&stat, PROC_STAT_START) * PROC_STAT_TICK;
}

// Why the map is not to be trusted, or NULL. Anyone can write to /tmp, and process ids are reused.
static const char *check_origin(const struct stat *status) {
    if (status->st_uid != geteuid())
        return "belongs to another user";
    if (clock_nanoseconds(status->st_mtim) < process_start() - CLOCK_SLACK)
        return "was left by an earlier process";
    return NULL;
}

// A hash of the last bytes that were read. It shows when a JVM has rewritten its map in the same
// file.
static uint64_t take_fingerprint(struct descriptor *file) {
    char bytes[FINGERPRINTED];
    size_t size = map.consumed < sizeof bytes ? map.consumed : sizeof bytes;
    return file_read_at(file, bytes, size, map.consumed - size) ? hash_bytes(0, bytes, size) : 0;
}

static void forget_if_rewritten(struct descriptor *file, const struct stat *status) {
    if (status->st_ino == map.inode && take_fingerprint(file) == map.fingerprint)
        return;
    map.inode = status->st_ino;
    map.first = map.end;
    map.consumed = 0;
    map.has_dropped = map.is_inside_line = false;
    map.fingerprint = take_fingerprint(file);
}

struct line {
    uint64_t start;
    uint32_t size;
    const char *name; // the rest of the line
};

static bool parse_hex(const char **text, uint64_t *number) {
    const char *digits = *text + (strncmp(*text, "0x", 2) == 0 ? 2 : 0);
    size_t count = strspn(digits, "0123456789abcdefABCDEF"), gap = strspn(digits + count, " \t");
    if (count == 0 || count > 2 * sizeof *number || gap == 0)
        return false;
    *number = strtoull(digits, NULL, 16);
    *text = digits + count + gap;
    return true;
}

// False if `text` is not `START SIZE NAME`.
static bool parse_line(const char *text, struct line *line) {
    uint64_t size;
    if (!parse_hex(&text, &line->start) || !parse_hex(&text, &size) || size == 0 ||
        size > UINT32_MAX || *text == '\0' || *text == '\r')
        return false;
    line->size = (uint32_t)size;
    line->name = text;
    return true;
}

static void add_record(const char *line, uint64_t offset) {
    struct line parsed;
    if (!parse_line(line, &parsed))
        return;
    map.ring[map.end++ % MAX_RECORDS] = (struct record){parsed.start, parsed.size, offset};
    if (map.end - map.first > MAX_RECORDS) {
        map.first++;
        map.has_dropped = true;
    }
}

// False when no whole line is left: one without its newline is still being written.
static bool consume_chunk(struct descriptor *file) {
    char chunk[CHUNK];
    ssize_t size =
        KERNEL_ERRNO(pread64, descriptor_number(file), chunk, sizeof chunk, (off_t)map.consumed);
    if (size <= 0)
        return false;
    char *line = chunk;
    for (char *end; (end = memchr(line, '\n', (size_t)(chunk + size - line))); line = end + 1) {
        *end = '\0';
        if (!map.is_inside_line)
            add_record(line, map.consumed + (size_t)(line - chunk));
        map.is_inside_line = false;
    }
    if (line == chunk && size == sizeof chunk) {
        map.is_inside_line = true;
        line += size;
    }
    map.consumed += (size_t)(line - chunk);
    map.fingerprint = take_fingerprint(file);
    return line > chunk;
}

// False if its end was not reached.
static bool catch_up(struct descriptor *file, const struct stat *status, int64_t deadline) {
    if (!map.ring)
        map.ring = pages_map(MAX_RECORDS * sizeof *map.ring, PAGES_NOT_INHERITED);
    forget_if_rewritten(file, status);
    while (map.ring && map.inode == status->st_ino && map.consumed < UINT32_MAX - CHUNK &&
           clock_coarse() < deadline) {
        if (!consume_chunk(file) || map.consumed >= (uint64_t)status->st_size)
            return true;
        task_pace();
    }
    return false;
}

static const struct profile_line *read_line(struct descriptor *file, struct record record,
                                            struct intern *texts) {
    char text[TEXT_SIZE];
    ssize_t size =
        KERNEL_ERRNO(pread64, descriptor_number(file), text, sizeof text - 1, record.offset);
    text[size > 0 ? size : 0] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    struct line parsed;
    if (!parse_line(text, &parsed) || parsed.start != record.start || parsed.size != record.size)
        return NULL;
    struct profile_line *line = allocator_array(texts->allocator, 1, sizeof *line);
    const char *name = intern_keep(texts, parsed.name);
    if (line)
        *line = (struct profile_line){name, name, .file = ""};
    return line;
}

static uint64_t address_at(const void *queries, size_t index) {
    return ((struct symbols_query *const *)queries)[index]->address;
}

// Newest first, so that the first record to hold an address is the one in force.
static bool name_queries(struct descriptor *file, struct symbols_query **queries, size_t count,
                         struct intern *texts, int64_t deadline) {
    size_t nameless = count;
    for (uint64_t number = map.end; nameless && number-- > map.first;) {
        struct record record = map.ring[number % MAX_RECORDS];
        const struct profile_line *line = NULL;
        size_t first = sort_first_from(queries, count, record.start, address_at), i = first;
        for (; i < count && queries[i]->address - record.start < record.size; i++) {
            if (queries[i]->is_named)
                continue;
            if (!line && !(line = read_line(file, record, texts)))
                return false;
            queries[i]->lines = line;
            queries[i]->function_offset = queries[i]->address - record.start;
            queries[i]->is_named = true;
            nameless--;
        }
        if (i > first || number % RECORDS_BETWEEN_PACES == 0) {
            task_pace();
            if (clock_coarse() > deadline)
                return false;
        }
    }
    return true;
}

struct code_search {
    struct symbols_query **queries;
    size_t count;
    bool is_found;
};

static void note_if_code(const char *line, void *argument) {
    struct code_search *search = argument;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + (*rest == '-'), &rest, 16);
    size_t i = sort_first_from(search->queries, search->count, start, address_at);
    search->is_found |= i < search->count && search->queries[i]->address < end &&
                        strnlen(rest, sizeof " rwx") == sizeof " rwx" && rest[3] == 'x';
}

// Assembly with wrong unwind data passes off a pointer as its caller, which no map would name.
static bool may_be_code(struct symbols_query **queries, size_t count) {
    struct code_search search = {queries, count, false};
    return !file_each_line(file_of_thread("maps").path, note_if_code, &search) || search.is_found;
}

// Returns what is wrong with the map, or NULL.
static const char *read_map(const char *path, struct symbols_query **queries, size_t count,
                            struct intern *texts, int64_t deadline) {
    struct descriptor file;
    struct stat status;
    if (!file_open(&file, path, O_NOFOLLOW, &status))
        return errno != ENOENT ? "is not a regular file that this process can read"
               : strcmp(self.name, "java") == 0
                   ? "does not exist; jcmd PID Compiler.perfmap writes it"
               : strncmp(self.name, "node", 4) == 0 ? "does not exist; --perf-basic-prof writes it"
               : may_be_code(queries, count)        ? "does not exist"
                                                    : NULL;
    const char *problem = check_origin(&status);
    if (!problem && !(catch_up(&file, &status, deadline) &&
                      name_queries(&file, queries, count, texts, deadline)))
        problem = "could not be read to its end this time";
    descriptor_close(&file);
    return !problem && map.has_dropped ? "is so long that its oldest lines were dropped" : problem;
}

void jit_resolve(const char *path, struct symbols_query **queries, size_t count,
                 struct intern *texts, int64_t deadline) {
    for (size_t i = 0; i < count; i++)
        *queries[i] = (struct symbols_query){
            .address = queries[i]->address, .lines = &unknown, .line_count = 1};
    const char *problem = read_map(path, queries, count, texts, deadline);
    if (!problem)
        return;
    struct buffer caveat = {.allocator = texts->allocator};
    buffer_format(&caveat, "Code outside any library has no names: %s %s.", path, problem);
    for (size_t i = 0; i < count; i++)
        if (!queries[i]->is_named)
            queries[i]->caveat = caveat.bytes;
}
