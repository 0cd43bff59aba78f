// symbolize FILE [BUILD-ID] < hex addresses
//
// shim/symbols/ by itself, to set beside addr2line. It prints a line for each frame, innermost
// first, and `peak KIB MILLISECONDS` on stderr. It asks again for as long as the time runs out, as
// a user would, unless ASK_ONCE is set.
#include "shim/process/self.h"
#include "shim/symbols/symbols.h"
#include "tests/unit/support/unloaded.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct self self;

static long peak_kib(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", strlen("VmHWM:")) != 0)
        ;
    fclose(status);
    return strtol(line + strlen("VmHWM:"), NULL, 10);
}

static bool ran_out_of_time(const struct symbols_query *queries, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (queries[i].caveat && strstr(queries[i].caveat, "time to read"))
            return true;
    return false;
}

int main(int count, char **arguments) {
    struct module module = unloaded_module(arguments[1]);
    for (const char *hex = count > 2 ? arguments[2] : ""; *hex; hex += 2)
        module.build_id[module.build_id_size++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);

    static struct symbols_query queries[1 << 20];
    size_t asked = 0;
    for (char line[32]; asked < COUNT_OF(queries) && fgets(line, sizeof line, stdin);)
        queries[asked++] =
            (struct symbols_query){.module = &module, .address = strtoull(line, NULL, 16)};
    struct arena arena;
    arena_start(&arena);
    int64_t began = clock_now();
    do
        symbols_resolve(&arena, queries, asked);
    while (!getenv("ASK_ONCE") && ran_out_of_time(queries, asked));
    fprintf(stderr, "peak %ld %" PRId64 "\n", peak_kib(), (clock_now() - began) / MILLISECOND);

    for (const struct symbols_query *query = queries; query < queries + asked; query++)
        for (const struct profile_line *line = query->lines;
             line < query->lines + query->line_count; line++)
            printf("%" PRIxPTR "\t%s\t%s\t%s\t%" PRId64 "\t%" PRId64 "\t%s\n", query->address,
                   line->name, line->system_name, line->file, line->line, line->start_line,
                   query->caveat ? query->caveat : "");
    return arena.allocator.failed;
}
