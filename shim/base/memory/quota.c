#include "shim/base/memory/quota.h"

#include "shim/base/arch.h"
#include "shim/base/caveats.h"
#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/base/memory/pages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

#define TIGHT GIB

static const char OVER_BUDGET[] =
    "The limit on address space or data (ulimit -v, ulimit -d) has left little room, so some "
    "threads may not be sampled, and some stacks and names may be missing.";

// Each limit, and the column of /proc/PID/statm that the kernel compares it with.
static const struct { int resource, column; } limits[] = {{RLIMIT_AS, 0}, {RLIMIT_DATA, 5}};

static _Atomic size_t held, host_use[COUNT_OF(limits)];

static size_t read_limit(size_t index) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    KERNEL(prlimit64, 0, limits[index].resource, NULL, &limit);
    // The kernel reads a soft data limit of 0 as "use the hard one".
    return limit.rlim_cur ? limit.rlim_cur : limit.rlim_max;
}

// The limits are read each time, since the host or another process may change them.
static size_t read_quota(void) {
    size_t quota = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        size_t most = read_limit(i), used = host_use[i];
        size_t share = used < most / 2 ? most / 4 : used < most ? (most - used) / 2 : 0;
        if (most != RLIM_INFINITY && share < quota)
            quota = share;
    }
    return quota;
}

static bool fits(size_t size, size_t quota) {
    if (held + size <= quota)
        return true;
    caveats_add(CAVEAT_EVERY_PROFILE, OVER_BUDGET);
    return false;
}

bool quota_take(size_t size) {
    if (!fits(size, read_quota()))
        return false;
    held += size;
    return true;
}

size_t quota_held(void) {
    return held;
}

void quota_give_back(size_t size) {
    held -= size;
}

bool quota_allows_thread(size_t size) {
    return fits(size, read_quota() / 2);
}

bool quota_is_tight(void) {
    return read_quota() < TIGHT;
}

static void measure_host(void) {
    char text[256];
    if (read_quota() == SIZE_MAX ||
        !file_read_text(file_of_thread("statm").path, text, sizeof text))
        return;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        char *next = text;
        size_t used = 0, ours = held;
        for (int column = 0; column <= limits[i].column; column++)
            used = strtoul(next, &next, 10) * pages_size();
        host_use[i] = used > ours ? used - ours : 0;
    }
}

void quota_watch_host(void) {
    static SERVER_STATE int64_t next_look;
    if (clock_coarse() < next_look)
        return;
    next_look = clock_coarse() + SECOND / 2;
    measure_host();
}

struct quota_level quota_nearest_limit(void) {
    struct quota_level nearest = {0};
    measure_host();
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct quota_level level = {host_use[i] + held, read_limit(i)};
        if (level.limit != RLIM_INFINITY && (double)level.used * (double)nearest.limit >=
                                                (double)nearest.used * (double)level.limit)
            nearest = level;
    }
    return nearest;
}
