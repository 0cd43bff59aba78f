#include "shim/tool/processes.h"

#include "encoder/amount.h"
#include "shim/support/buffer.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

#include <inttypes.h>

enum { MOST_LISTED = 5 };

struct share {
    struct process process; // one of `count`
    size_t count;
    int64_t amount;
};

struct shares {
    struct share *items;
    size_t count, processes;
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
    order = order ? order : strcmp(first->process.name, second->process.name);
    return order ? order : SORT_ORDER(first->process.pid, second->process.pid);
}

static void write_share(struct buffer *out, const struct share *share, int64_t total) {
    buffer_format(out, "%s%.40s", out->size ? ", " : "", share->process.name);
    if (share->count > 1)
        buffer_format(out, " (%zu processes)", share->count);
    else if (share->process.pid)
        buffer_format(out, " (pid %" PRId64 ")", share->process.pid);
    buffer_format(out, " %s", amount_format_share(share->amount, total).text);
}

// Largest first, with one for each name or else for each process.
static struct shares add_up(struct profile *profile, size_t column, bool by_pid) {
    struct allocator *allocator = profile->allocator;
    struct process owner = {profile_keep_text(profile, processes_program(profile)), 0};
    struct table numbers = {.allocator = allocator}, seen = {.allocator = allocator};
    struct share *items = allocator_array(allocator, profile->sample_count + 1, sizeof *items);
    for (size_t i = 0; i < profile->sample_count; i++) {
        int64_t value = profile->samples[i].values[column];
        if (value == 0)
            continue;
        struct process process = processes_of_sample(&profile->samples[i], owner);
        uint64_t key = hash_word(hash_word(0, (uintptr_t)process.name), (uint64_t)process.pid);
        uint32_t *number = table_put(&numbers, by_pid ? key : (uintptr_t)process.name);
        *number = *number ? *number : (uint32_t)numbers.count;
        struct share *share = &items[*number - 1];
        share->process = process;
        share->count += (*table_put(&seen, key))++ == 0;
        share->amount = profile_sum(share->amount, value < 0 ? -value : value);
    }
    sort(allocator, items, numbers.count, sizeof *items, larger_first, NULL);
    return (struct shares){items, numbers.count, seen.count};
}

struct process_count processes_count(const struct section *section) {
    struct shares shares = add_up(section->profile, section->column, true);
    double sum = 0, squares = 0;
    for (const struct share *share = shares.items; share < shares.items + shares.count; share++) {
        sum += (double)share->amount;
        squares += (double)share->amount * (double)share->amount;
    }
    return (struct process_count){shares.count, shares.count ? sum * sum / squares : 0};
}

size_t processes_add_shares(struct profile *profile, size_t column) {
    struct shares shares = add_up(profile, column, false);
    if (shares.count == 1 && shares.processes > 1)
        shares = add_up(profile, column, true);
    if (shares.count == 0 ||
        (shares.count == 1 && strcmp(shares.items->process.name, processes_program(profile)) == 0))
        return shares.count;
    struct buffer line = {.allocator = profile->allocator};
    int64_t total = profile_total(profile, column);
    for (size_t i = 0; i < shares.count && i < MOST_LISTED; i++)
        write_share(&line, &shares.items[i], total);
    if (shares.count > MOST_LISTED)
        buffer_format(&line, " and %zu more", shares.count - MOST_LISTED);
    profile_add_comment(profile, "By process: %s.", buffer_text(&line));
    return shares.processes;
}
