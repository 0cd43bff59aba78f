#include "shim/tool/processes.h"

#include "encoder/amount.h"
#include "shim/support/buffer.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

#include <inttypes.h>

enum { MOST_LISTED = 5 };

// The processes of one name.
struct share {
    struct process first;
    size_t count;
    int64_t amount;
};

const char *processes_program(const struct profile *profile) {
    return profile->mapping_count ? path_base_name(profile->mappings[0].path) : "";
}

struct process processes_of_sample(const struct profile_sample *sample, struct process owner) {
    const struct profile_label *name = profile_find_label(sample, "process");
    const struct profile_label *pid = profile_find_label(sample, "pid");
    return (struct process){name && name->text ? name->text : owner.name,
                            pid && !pid->text ? pid->number : owner.pid};
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct share *first = left, *second = right;
    int order = SORT_ORDER(second->amount, first->amount);
    return order ? order : strcmp(first->first.name, second->first.name);
}

static void write_share(struct buffer *out, const struct share *share, int64_t total) {
    buffer_format(out, "%s%.40s", out->size ? ", " : "", share->first.name);
    if (share->count > 1)
        buffer_format(out, " (%zu processes)", share->count);
    else if (share->first.pid)
        buffer_format(out, " (pid %" PRId64 ")", share->first.pid);
    buffer_format(out, " %s", amount_format_share(share->amount, total).text);
}

size_t processes_add_shares(struct profile *profile, size_t column) {
    struct allocator *allocator = profile->allocator;
    struct process owner = {profile_keep_text(profile, processes_program(profile)), 0};
    struct table names = {.allocator = allocator}, pids = {.allocator = allocator};
    struct share *shares = allocator_array(allocator, profile->sample_count + 1, sizeof *shares);
    int64_t total = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        int64_t value = profile->samples[i].values[column], size = value < 0 ? -value : value;
        struct process process = processes_of_sample(&profile->samples[i], owner);
        if (size == 0)
            continue;
        uint32_t *number = table_put(&names, (uintptr_t)process.name);
        *number = *number ? *number : (uint32_t)names.count;
        struct share *share = &shares[*number - 1];
        share->first = process;
        share->count +=
            (*table_put(&pids, hash_word((uint64_t)*number << 32, (uint64_t)process.pid)))++ == 0;
        share->amount = profile_sum(share->amount, size);
        total = profile_sum(total, size);
    }
    if (pids.count == 0 || (pids.count == 1 && shares->first.name == owner.name))
        return pids.count;
    sort(allocator, shares, names.count, sizeof *shares, larger_first, NULL);
    struct buffer line = {.allocator = allocator};
    for (size_t i = 0; i < names.count && i < MOST_LISTED; i++)
        write_share(&line, &shares[i], total);
    if (names.count > MOST_LISTED)
        buffer_format(&line, " and %zu more", names.count - MOST_LISTED);
    profile_add_comment(profile, "By process: %s.", buffer_text(&line));
    return pids.count;
}
