#include "shim/tool/section.h"

#include "encoder/comments.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/read/pprof_file.h"

#include <ctype.h>
#include <string.h>

static int usual_column(const struct sum *sum) {
    int column = profile_find_column(sum->profile, NULL);
    return column >= 0 ? column : (int)sum->profile->shape.value_count - 1;
}

static const char *type_of(const struct sum *sum, int column) {
    return sum->profile->shape.values[column].type;
}

// heap and allocs are one profile, which opens on either of two columns.
static bool is_heap(const struct catalog_entry *entry) {
    return entry == catalog_find("heap") || entry == catalog_find("allocs");
}

static struct section section_of(const struct sum *sum, int column) {
    const char *type = type_of(sum, column), *name = sum->entry ? sum->entry->name : type;
    if (is_heap(sum->entry))
        name = strncmp(type, "alloc", strlen("alloc")) == 0 ? "allocs" : "heap";
    return (struct section){name, sum->profile, (size_t)column, .sum = sum};
}

// The sum of that name, or else one that can stand for it. NULL if there is none.
static const struct sum *find_entry(const struct sums *sums, const struct catalog_entry *entry) {
    const struct sum *found = NULL;
    for (const struct sum *sum = sums->items; sum < sums->items + sums->count; sum++) {
        if (sum->entry == entry)
            return sum;
        if (!found && (!sum->entry || (is_heap(entry) && is_heap(sum->entry))) &&
            catalog_fits(entry, sum->profile))
            found = sum;
    }
    return found;
}

// The first that has the column; better one that opens on it, and best one with samples in it.
static const struct sum *find_column(const struct sums *sums, const char *type, bool only_unnamed) {
    const struct sum *found = NULL;
    int best = 0;
    for (const struct sum *sum = sums->items; sum < sums->items + sums->count; sum++) {
        int column = profile_find_column(sum->profile, type);
        if (column < 0 || (only_unnamed && sum->entry))
            continue;
        int rank = 1 + (column == usual_column(sum)) +
                   2 * (profile_total(sum->profile, (size_t)column) > 0);
        found = rank > best ? sum : found;
        best = rank > best ? rank : best;
    }
    return found;
}

static void list_choice(struct intern *said, struct buffer *list, const char *choice) {
    size_t count = said->count;
    if (intern_add(said, choice) > count)
        buffer_format(list, "%s%s", list->size ? ", " : "", choice);
}

static _Noreturn void refuse(const struct sums *sums, const char *index) {
    struct buffer profiles = MEMORY_BUFFER, columns = profiles;
    struct intern said = {profiles.allocator, .longest = PROFILE_LONGEST_TEXT};
    for (const struct sum *sum = sums->items; sum < sums->items + sums->count; sum++) {
        if (sum->entry)
            list_choice(&said, &profiles, is_heap(sum->entry) ? "heap, allocs" : sum->entry->name);
        const char *all = comments_find(sum->profile, PPROF_FILE_WIDE);
        for (int column = 0; column < (int)sum->profile->shape.value_count; column++)
            list_choice(&said, &columns,
                        all ? all + strlen(PPROF_FILE_WIDE) : type_of(sum, column));
    }
    message_fail("--sample-index %s is not in the sources. Choose %s%s%sa column: %s", index,
                 profiles.size ? "a profile: " : "", buffer_text(&profiles),
                 profiles.size ? "; or " : "", buffer_text(&columns));
}

// `index` is PROFILE, COLUMN or PROFILE:COLUMN.
static struct section pick(const struct sums *sums, const char *index) {
    const char *colon = strchrnul(index, ':');
    const struct catalog_entry *entry =
        catalog_find(allocator_text(&memory_lasting()->allocator, index, (size_t)(colon - index)));
    const struct sum *sum = entry ? find_entry(sums, entry) : NULL;
    const char *type = sum && !*colon ? entry->column : sums->column;
    if (!sum && !(entry && *colon))
        sum = find_column(sums, type, false);
    int column = sum ? profile_find_column(sum->profile, type) : -1;
    // A column's number does not say which profile is meant.
    if (column < 0 || (sums->count > 1 && isdigit((unsigned char)*index)))
        refuse(sums, index);
    return section_of(sum, column);
}

static void add_entry(struct sections *sections, const struct sums *sums, const char *name) {
    const struct catalog_entry *entry = catalog_find(name);
    const struct sum *sum = find_entry(sums, entry);
    if (sum)
        sections->items[sections->count++] =
            section_of(sum, profile_find_column(sum->profile, entry->column));
}

// A PPROF_DIR has no allocs file, and the heap at a job's end says little of what it allocated.
static void add_all(struct sections *sections, const struct sums *sums) {
    for (const struct sum *sum = sums->items; sum < sums->items + sums->count; sum++) {
        if (sum->entry && sum->entry->is_part && sums->count > 1)
            continue;
        sections->items[sections->count++] = section_of(sum, usual_column(sum));
        if (sums->is_collection && sum->entry == catalog_find("heap") &&
            find_entry(sums, catalog_find("allocs")) == sum && sections->count <= sums->count)
            add_entry(sections, sums, "allocs");
    }
}

struct sections section_choose(const struct sums *sums, const struct options *options) {
    struct sections sections = {0};
    if (options->sample_index && *options->sample_index) {
        sections.items[sections.count++] = pick(sums, options->sample_index);
    } else if (options->has_gate && sums->is_collection) {
        add_entry(&sections, sums, "cpu");
        add_entry(&sections, sums, "allocs");
    }
    if (sections.count == 0)
        add_all(&sections, sums);
    return sections;
}

struct section section_find_like(const struct sums *sums, const struct section *section) {
    const struct catalog_entry *entry = section->sum->entry ? catalog_find(section->name) : NULL;
    const char *type = type_of(section->sum, (int)section->column);
    const struct sum *sum = entry ? find_entry(sums, entry) : NULL;
    if (!sum)
        sum = find_column(sums, type, entry && sums->is_collection);
    int column = sum ? profile_find_column(sum->profile, type) : -1;
    return column < 0 ? (struct section){0} : section_of(sum, column);
}
