#include "shim/report/producer.h"

#include "shim/report/callers.h"
#include <string.h>

bool producer_start(struct producer *producer, const struct report *report, struct profile *profile,
                    struct arena *arena) {
    struct symbols_budget budget = producer->builder.budget;
    bool is_started = builder_start(&producer->builder, arena, profile);
    producer->report = report;
    producer->builder.budget = budget;
    report->arena->allocator.failed |= !is_started;
    return is_started;
}

static stack_id stack_of(const struct producer *producer, const struct snapshot_row *row) {
    return snapshot_source(producer->report->snapshot, row)->stack;
}

size_t producer_name(struct producer *producer, const struct snapshot_row *rows, size_t count) {
    size_t noted = 0;
    // The first row is always taken, so that a caller's loop ends even if there is no memory.
    for (; noted < count && (noted == 0 || !builder_is_full(&producer->builder)); noted++)
        builder_note(&producer->builder, stack_of(producer, &rows[noted]), frame_max_depth());
    builder_name(&producer->builder);
    return noted;
}

struct profile_sample *producer_describe(struct producer *producer,
                                         const struct snapshot_row *row) {
    const struct report *report = producer->report;
    struct profile_sample *sample = &producer->sample;
    *sample = (struct profile_sample){.labels = producer->labels};
    memcpy(sample->values, row->values, sizeof row->values);
    if (report->kind->label && row->id < COUNTERS_LIMIT)
        sample->label_count = report->kind->label(snapshot_source(report->snapshot, row)->label,
                                                  producer->labels, producer->text);
    if (report->marks_inherited_rows && row->id < COUNTERS_LIMIT &&
        !counters_is_own(snapshot_source(report->snapshot, row)))
        producer_add_label(producer, (struct profile_label){"inherited", .text = "true"});
    return sample;
}

struct profile_sample *producer_sample(struct producer *producer, const struct snapshot_row *row) {
    struct builder *builder = &producer->builder;
    struct profile_sample *sample = producer_describe(producer, row);
    sample->locations = builder->locations;
    if (row->id <= COUNTERS_OVERFLOW) {
        sample->depth = builder_locate(builder, stack_of(producer, row), frame_max_depth());
        if (report_cuts_stacks(producer->report))
            sample->depth = callers_cut_stack(builder->profile, builder->locations, sample->depth);
    } else {
        builder->locations[0] = profile_add_location(builder->profile, &profile_other_stacks);
        sample->depth = builder->locations[0] != 0;
    }
    return sample;
}
