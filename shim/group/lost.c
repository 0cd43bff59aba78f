#include "shim/group/lost.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/base/memory/pages.h"
#include "shim/group/departed.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_RECORDS = 512 };

// One process, or a run of short-lived ones with the same name. The oldest record is reused.
static SERVER_STATE struct record {
    struct process_info info; // of the first
    int64_t ended;
    uint32_t count;
    uint8_t cause;
    bool is_short_lived;
} * records;
static SERVER_STATE size_t record_count;

static struct record *end_of_records(void) {
    return records ? records + (record_count < MAX_RECORDS ? record_count : MAX_RECORDS) : NULL;
}

void lost_note(const struct process_info *info, int64_t ended, enum lost_cause cause) {
    bool is_short_lived = info->started > ended - DEPARTED_SHORTEST_LIFE;
    if (is_short_lived && info->is_wrapper)
        return;
    if (!records && !(records = pages_map(MAX_RECORDS * sizeof *records, PAGES_NOT_INHERITED)))
        return;
    for (struct record *run = records; is_short_lived && run < end_of_records(); run++) {
        if (run->is_short_lived && run->ended + DEPARTED_SHORTEST_LIFE > info->started &&
            strcmp(run->info.name, info->name) == 0) {
            run->ended = ended;
            run->count++;
            return;
        }
    }
    records[record_count++ % MAX_RECORDS] = (struct record){*info, ended, 1, cause, is_short_lived};
}

// A process may leave the group and join it again.
static bool is_back(const struct process_info *info) {
    for (const struct member *member = roster_first(); member; member = member->next)
        if (member->info.identity == info->identity)
            return true;
    for (const struct departed *gone = departed_first(); gone; gone = gone->next)
        if (gone->info.identity == info->identity)
            return true;
    return false;
}

static const char *cause_of(const struct record *record) {
    if (record->is_short_lived)
        return "a process that lives under 2s leaves no history";
    if (record->cause == LOST_LEADER)
        return "it held the port, and the histories that it kept ended with it";
    if (record->cause == LOST_ARCHIVE_DROPPED)
        return "its history was dropped, to keep those of later processes";
    if (record->info.is_wrapper)
        return "a shell or the like leaves no history";
    return "it left no history, as happens when a process is killed";
}

// A member that ends as it passes the shortest life may have judged itself too young for an
// archive.
static bool has_died(const struct record *record) {
    return record->cause == LOST_NO_ARCHIVE && !record->info.is_wrapper &&
           !record->is_short_lived &&
           record->info.started < record->ended - DEPARTED_SHORTEST_LIFE - SECOND;
}

// Counts the processes, and gives the record that is most worth naming.
static size_t find(const struct selection *selection, int64_t at, bool only_deaths,
                   struct record *named) {
    int64_t from = at - clock_calendar() + clock_now();
    size_t count = 0;
    for (const struct record *record = records; record != end_of_records(); record++) {
        if (record->ended < from || (only_deaths && !has_died(record)) ||
            !roster_selects(selection, &record->info) || is_back(&record->info))
            continue;
        if (count == 0 || record->is_short_lived < named->is_short_lived ||
            (only_deaths && record->ended > named->ended))
            *named = *record;
        count += record->count;
    }
    return count;
}

const char *lost_describe_deaths(struct arena *arena, const struct selection *selection,
                                 int64_t at) {
    struct record named = {0};
    size_t count = find(selection, at, true, &named);
    if (count == 0)
        return NULL;
    return arena_format(
        arena, "%s %" PRId64 " vanished %s ago, as a process does when it is killed or crashes.%s",
        named.info.name, named.info.pid, moment_format_span(clock_now() - named.ended).text,
        count > 1 ? arena_format(arena, " So did %zu more before it.", count - 1) : "");
}

const char *lost_describe(struct arena *arena, const struct selection *selection, int64_t at,
                          size_t least_short_lived) {
    struct record named = {0};
    size_t count = find(selection, at, false, &named);
    if (count == 0 || (named.is_short_lived && count < least_short_lived))
        return NULL;
    if (named.count > 1)
        return arena_format(arena, "Processes that ran about then are missing, such as %s: %s.",
                            named.info.name, cause_of(&named));
    return arena_format(arena, "Process %" PRId64 " (%s) has gone, and is missing: %s.%s",
                        named.info.pid, named.info.name, cause_of(&named),
                        count > 1 ? " Others are missing too." : "");
}
