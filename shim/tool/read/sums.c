#include "shim/tool/read/sums.h"

#include "encoder/comments.h"
#include "encoder/merge.h"
#include "shim/support/extremes.h"
#include "shim/support/path.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"
#include "shim/tool/compare/noise.h"
#include "shim/tool/filter.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/processes.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

// The hidden comment that is the same in all the files of one program's life. It and the count are
// taken out, since thousands of them would leave no room for other comments.
#define RUN "# run "

enum { MOST_LISTED = 12 };

struct span {
    int64_t start, end;
};

struct sums *sums_create(const struct options *options) {
    struct sums *sums = ARENA_NEW(memory_lasting(), struct sums, 1);
    const char *colon = options->sample_index ? strchr(options->sample_index, ':') : NULL;
    sums->column = colon ? colon + 1 : options->sample_index;
    sums->process = options->process;
    sums->processes = sums->totals =
        (struct intern){&memory_lasting()->allocator, .longest = PROFILE_LONGEST_TEXT};
    return sums;
}

// Older files don't say their run. An exec keeps the pid, but starts the totals again.
static bool is_outdated(struct sums *sums, struct profile *profile, const char *path,
                        const struct catalog_name *name) {
    const char *run = comments_take(profile, RUN);
    if (!name->pid || !name->entry || name->entry->is_timed)
        return false;
    struct buffer key = {.allocator = profile->allocator};
    buffer_format(&key, "%s %" PRId64 " %s", name->entry->name, name->pid, run ? run : "");
    if (!run)
        buffer_format(&key, "%.*s %s", (int)(path_base_name(path) - path), path,
                      processes_program(profile));
    size_t known = sums->totals.count;
    return intern_add(&sums->totals, buffer_text(&key)) <= known;
}

static bool is_wanted(struct sums *sums, struct process process) {
    char pid[sizeof "-9223372036854775808"];
    snprintf(pid, sizeof pid, "%" PRId64, process.pid);
    intern_add(&sums->processes, process.name);
    bool matches = fnmatch(sums->process, process.name, FNM_CASEFOLD) == 0 ||
                   (process.pid && fnmatch(sums->process, pid, 0) == 0);
    sums->has_process |= matches;
    return matches;
}

struct selection {
    struct sums *sums;
    struct process owner; // of the samples that have no labels
};

static bool is_selected(const struct profile_sample *sample, void *context) {
    const struct selection *selection = context;
    struct process process = processes_of_sample(sample, selection->owner);
    const char *glob = selection->sums->process;
    if (!process.pid && *glob && !glob[strspn(glob, "0123456789")])
        message_fail("--process %s: the profile of a lone process does not say its pid", glob);
    return is_wanted(selection->sums, process);
}

// A file whose name says nothing joins the first sum that has its columns.
static struct sum *find_sum(struct sums *sums, const struct profile *profile,
                            const struct catalog_entry *entry, const char *path) {
    struct sum *sum = sums->items;
    for (; sum < sums->items + sums->count; sum++)
        if ((!entry || !sum->entry || sum->entry == entry) &&
            merge_fits(&sum->profile->shape, &profile->shape))
            break;
    if (sum == sums->items + SUMS_MOST)
        message_fail("%s: the limit is %d kinds of profile at once", path, SUMS_MOST);
    if (!sum->profile) {
        sum->profile = profile_create(&memory_lasting()->allocator, &profile->shape);
        sums->count++;
    }
    sum->entry = entry ? entry : sum->entry;
    return sum;
}

static void add_count(struct counted *sum, struct profile *profile) {
    struct counted own = noise_read_count(comments_take(profile, PROFILE_COUNTED_START));
    double variance =
        (double)sum->error * (double)sum->error + (double)own.error * (double)own.error;
    *sum = (struct counted){profile_sum(sum->bytes, own.bytes),
                            (int64_t)lesser(poisson_square_root(variance), 0x1p62),
                            profile_sum(sum->sampled, own.sampled)};
}

void sums_add(struct sums *sums, struct profile *profile, const char *path,
              const struct catalog_name *name) {
    bool fits = name->entry && catalog_fits(name->entry, profile);
    struct sum *sum = find_sum(sums, profile, fits ? name->entry : NULL, path);
    if (is_outdated(sums, profile, path, name))
        return;
    struct process owner = {processes_program(profile), name->pid};
    if (name->pid && profile->sample_count)
        owner = processes_of_sample(profile->samples, owner);
    if (sums->process) {
        bool was_empty = profile->sample_count == 0;
        profile = filter_samples(profile, is_selected, &(struct selection){sums, owner});
        if (profile->sample_count == 0 && !(was_empty && is_wanted(sums, owner)))
            return;
    }
    add_count(&sum->counted, profile);
    const struct profile_label labels[] = {{"pid", .number = owner.pid},
                                           {"process", .text = owner.name}};
    struct merge_options labelled = {labels, COUNT_OF(labels),
                                     sums->names_comments ? owner.name : NULL, owner.pid};
    merge_add(sum->profile, profile, name->pid ? &labelled : NULL);
    sum->programs += name->pid != 0;
    if (profile->duration_nanos <= 0)
        return;
    allocator_reserve(sum->profile->allocator, &sum->spans, &sum->span_capacity,
                      sum->span_count + 1, sizeof *sum->spans);
    sum->spans[sum->span_count++] = (struct span){
        profile->time_nanos, profile_sum(profile->time_nanos, profile->duration_nanos)};
}

static int earlier_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct span *)left)->start, ((const struct span *)right)->start);
}

// The duration is the time during which any file was being recorded.
static void set_time(struct sum *sum) {
    struct profile *profile = sum->profile;
    if (sum->span_count < 2)
        return;
    sort(profile->allocator, sum->spans, sum->span_count, sizeof *sum->spans, earlier_first, NULL);
    int64_t covered = profile->time_nanos = sum->spans[0].start;
    profile->duration_nanos = 0;
    for (const struct span *span = sum->spans; span < sum->spans + sum->span_count; span++) {
        if (span->end > covered)
            profile->duration_nanos =
                profile_sum(profile->duration_nanos, span->end - larger(span->start, covered));
        covered = larger(covered, span->end);
    }
}

static bool is_own(const struct profile_sample *sample, void *unused) {
    (void)unused;
    return !profile_find_label(sample, "inherited");
}

static size_t place_of(const struct sum *sum) {
    size_t place = 0;
    while (catalog[place].name && (sum->entry ? sum->entry != &catalog[place]
                                              : !catalog_fits(&catalog[place], sum->profile)))
        place++;
    return place;
}

static int in_catalog_order(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(place_of(left), place_of(right));
}

static _Noreturn void refuse_process(const struct sums *sums) {
    struct buffer names = MEMORY_BUFFER;
    for (size_t i = 0; i < sums->processes.count && i <= MOST_LISTED; i++)
        buffer_format(&names, "%s%s", i ? ", " : "; there is ",
                      i < MOST_LISTED ? sums->processes.texts[i] : "...");
    message_fail("no process matches \"%s\"%s", sums->process, buffer_text(&names));
}

void sums_finish(struct sums *sums) {
    if (sums->process && !sums->has_process)
        refuse_process(sums);
    sums->is_collection |= sums->count > 1;
    for (struct sum *sum = sums->items; sum < sums->items + sums->count; sum++) {
        set_time(sum);
        if (sum->counted.bytes)
            profile_add_comment(sum->profile, PROFILE_COUNTED_BYTES, sum->counted.bytes,
                                sum->counted.error, sum->counted.sampled);
        // A forked child's file repeats the memory that it has from its parent.
        if (sum->programs > 1)
            sum->profile = filter_samples(sum->profile, is_own, NULL);
    }
    sort(&memory_lasting()->allocator, sums->items, sums->count, sizeof *sums->items,
         in_catalog_order, NULL);
}
