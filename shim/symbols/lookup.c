#include "shim/symbols/lookup.h"

#include "shim/base/io/task.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/symbols/cache.h"
#include "shim/symbols/cython.h"
#include "shim/symbols/demangle.h"
#include "shim/symbols/dwarf/dwarf.h"
#include "shim/symbols/extents.h"
#include "shim/symbols/gaps.h"
#include "shim/symbols/namesakes.h"
#include "shim/symbols/shortfalls.h"
#include "shim/symbols/sources.h"
#include "shim/symbols/stubs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// Addresses looked up in one pass over the files, which bounds the memory for what is found.
enum { BATCH = 8192 };
// A pass that runs out of memory is followed by one with half of the addresses and buffers.
enum { MAX_HALVINGS = 3 };

// Readers of debug information take turns, to bound their memory. One with many addresses in a
// large file can take seconds, so those have a lane of their own and hold up nobody else.
enum lane { LANE_LIGHT, LANE_HEAVY, LANES };
static const unsigned lane_widths[LANES] = {[LANE_LIGHT] = 2, [LANE_HEAVY] = 1};
static SERVER_STATE unsigned lane_users[LANES];
enum { HEAVY_ADDRESSES = 64 };
#define HEAVY_DEBUG_SIZE (16 * MIB)
#define TURN_PAUSE (5 * MILLISECOND)

// Every reading inflates from the start. Past this it would never reach the end in time, and each
// request would spend its whole budget in trying.
#define MAX_INFLATED (256 * MIB)

// Neighbouring addresses share their functions, and demangling is slow, so the latest are kept.
enum { SPELLED = 256 };
struct spelled {
    const char *system_name, *name;
};

// What becomes of an answer after a pass.
enum outcome { OUTCOME_CACHE, OUTCOME_USE_ONCE, OUTCOME_RETRY };

static SERVER_STATE lookup_delegate *delegate;

struct batch {
    const struct lookup *lookup;
    unsigned variant;
    struct work work;
    struct sources sources;
    struct targets targets;
    struct namesakes namesakes;
    const char *obstacle; // or NULL: why its debug information is not read
    bool is_stripped, tables_fell_short, is_damaged;
    struct spelled spelled[SPELLED];
    uint8_t *outcomes; // one for each query
};

const char *lookup_module_name(const struct module *module) {
    return path_base_name(module->path);
}

void lookup_name_by_offset(char name[TEXT_SIZE], const struct module *module, uint64_t start) {
    snprintf(name, TEXT_SIZE, "%s+0x%" PRIx64, lookup_module_name(module), start);
}

// What follows the module's name in a sentence, or NULL.
static const char *find_caveat(const struct batch *batch, const struct target *target,
                               bool is_named) {
    const struct sources *sources = &batch->sources;
    if (batch->tables_fell_short)
        return shortfalls[SHORTFALL_UNREAD];
    if (!target->is_complete)
        return shortfalls[batch->work.allocator.failed ? SHORTFALL_MEMORY : SHORTFALL_TIME];
    if (sources->lacks_file && !sources->separate.is_open)
        return shortfalls[sources->program.is_open ? SHORTFALL_DELETED : SHORTFALL_UNLOADED];
    if (batch->obstacle)
        return batch->obstacle;
    if (target->lacks_split_unit)
        return shortfalls[SHORTFALL_SPLIT];
    if (batch->is_damaged && !target->frames)
        return shortfalls[SHORTFALL_DAMAGED];
    if (!is_named && !batch->lookup->module->is_vdso && batch->is_stripped)
        return shortfalls[SHORTFALL_STRIPPED];
    return NULL;
}

static const char *find_obstacle(const struct sources *sources, const struct section *info) {
    if (sources->debug->has_unknown_compression ||
        (info->compressed_size && info->size > work_limit(MAX_INFLATED)))
        return shortfalls[SHORTFALL_COMPRESSION];
    return sources->lacks_shared ? shortfalls[SHORTFALL_SHARED] : NULL;
}

// `file` is the one that defines the function, or "".
static struct profile_line describe(struct batch *batch, const char *symbol, const char *file,
                                    const struct target_frame *frame) {
    struct intern *texts = batch->lookup->texts;
    const char *system_name = intern_keep(texts, symbol);
    struct spelled *spelled = &batch->spelled[hash_word(0, (uintptr_t)system_name) % SPELLED];
    char name[TEXT_SIZE];
    if (spelled->system_name != system_name) {
        demangle_in_detail(symbol, namesakes_is_overloaded(&batch->namesakes, symbol), name);
        cython_demangle(name, lookup_module_name(batch->lookup->module));
        *spelled = (struct spelled){system_name, intern_keep(texts, name)};
    }
    struct profile_line line = {spelled->name, system_name, intern_keep(texts, frame->file),
                                frame->line, frame->start_line};
    if (namesakes_needs_file(&batch->namesakes, symbol, path_base_name(file))) {
        snprintf(name, sizeof name, "%.2000s (%s)", line.name, path_base_name(file));
        line.name = intern_keep(texts, name);
    } else if (frame->earlier_closures && strstr(line.name, "{{closure}}")) {
        snprintf(name, sizeof name, "%.2000s#%" PRIu32, line.name, frame->earlier_closures + 1);
        line.name = intern_keep(texts, name);
    }
    return line;
}

// Adds "(shared with NAME)" if the linker folded another function into this one. Not if both have
// one name, as a constructor's two symbols do, nor in glibc, which has old aliases for many
// functions.
static bool name_folded(struct batch *batch, const struct target *target,
                        struct profile_line *line) {
    char folded_with[TEXT_SIZE], both[2 * TEXT_SIZE];
    if (!target->folded_with || strncmp(lookup_module_name(batch->lookup->module), "libc.", 5) == 0)
        return false;
    demangle(target->folded_with, folded_with);
    size_t length = strlen(folded_with);
    if (strncmp(folded_with, line->name, length) == 0 && strchr("( ", line->name[length]))
        return false;
    snprintf(both, sizeof both, "%.2000s (shared with %s)", line->name, folded_with);
    line->name = intern_keep(batch->lookup->texts, both);
    return true;
}

// The outermost function is named by its symbol, so it is the same with and without debug files.
static void compose(struct batch *batch, const struct target *target, struct symbols_query *query) {
    static const struct target_frame no_frame = {.name = "", .file = ""};
    struct intern *texts = batch->lookup->texts;
    const struct target_frame *frame = target->frames ? target->frames : &no_frame;
    size_t count = 1;
    for (const struct target_frame *outer = frame->caller; outer; outer = outer->caller)
        count++;
    struct profile_line *lines = allocator_array(texts->allocator, count, sizeof *lines);
    if (!lines)
        return;
    query->lines = lines;
    query->line_count = count;
    for (; frame->caller; frame = frame->caller)
        *lines++ = describe(batch, *frame->name ? frame->name : "[inlined]", frame->file, frame);

    const char *name = target->symbol ? target->symbol : frame->name;
    uint64_t start = target->symbol         ? target->symbol_start
                     : target->unwind_start ? target->unwind_start
                     : target->floor        ? target->floor
                                            : target->address;
    const char *module = lookup_module_name(batch->lookup->module);
    char text[TEXT_SIZE];
    query->is_named = *name;
    query->function_offset = target->address - start;
    if (!query->is_named)
        lookup_name_by_offset(text, batch->lookup->module, start);
    *lines =
        describe(batch, query->is_named ? name : text,
                 *frame->file || !target->symbol_file ? frame->file : target->symbol_file, frame);

    const char *caveat = find_caveat(batch, target, query->is_named);
    if (name_folded(batch, target, lines) && !caveat)
        caveat = "has identical functions that the linker folded into one. A row that says "
                 "\"shared with\" may be the work of either.";
    query->caveat = NULL;
    if (caveat) {
        snprintf(text, sizeof text, "%s" PROFILE_ABOUT " %s", module, caveat);
        query->caveat = intern_keep(texts, text);
    }
}

// Waits until the lane has space. False if the deadline came first.
static bool take_turn(enum lane lane, int64_t deadline) {
    while (lane_users[lane] == lane_widths[lane]) {
        if (!task_current() || clock_now() >= deadline)
            return false;
        task_pause(clock_now() + TURN_PAUSE);
    }
    lane_users[lane]++;
    return true;
}

// Moves those that the cache can't answer to the front, and counts them.
static size_t keep_unknown(const struct batch *batch, struct symbols_query **queries,
                           size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!cache_find(queries[i], batch->variant, batch->lookup->texts))
            queries[kept++] = queries[i];
        task_pace();
    }
    return kept;
}

static void read_tables(struct batch *batch) {
    struct image *program = &batch->sources.program;
    enum tables_kind kind = batch->lookup->kind;
    if (kind == TABLES_CODE)
        extents_find(program, &batch->targets);
    tables_name(program, &batch->targets, kind);
    tables_name(&batch->sources.separate, &batch->targets, kind);
    tables_name(&batch->sources.mini, &batch->targets, kind);
    batch->is_stripped =
        !batch->sources.separate.is_open && !image_find_section(program, ".symtab");
    if (kind == TABLES_CODE) {
        cython_name_generators(program, &batch->targets);
        cython_name_generators(&batch->sources.separate, &batch->targets);
        stubs_name(program, &batch->targets);
        gaps_fill(program, &batch->targets, batch->is_stripped);
        batch->namesakes = namesakes_find(&batch->sources, &batch->work,
                                          hash_word(batch->variant, batch->lookup->module->serial));
    }
    batch->tables_fell_short = work_fell_short(&batch->work);
}

static enum outcome find_outcome(const struct batch *batch, const struct target *target) {
    const struct sources *sources = &batch->sources;
    if (batch->tables_fell_short || !target->is_complete)
        return batch->work.is_over_budget && !batch->work.is_late ? OUTCOME_RETRY
                                                                  : OUTCOME_USE_ONCE;
    // A library that is unloaded, and whose file is gone, may come back.
    return sources->program.is_open || sources->separate.is_open ? OUTCOME_CACHE : OUTCOME_USE_ONCE;
}

// Caches what will stay true. Moves the queries to retry to the end, in order, and counts them.
static size_t apply_outcomes(const struct batch *batch, struct symbols_query **queries,
                             size_t count, size_t end) {
    for (size_t i = 0; i < count && !batch->lookup->texts->allocator->failed; i++) {
        if (batch->outcomes[i] == OUTCOME_CACHE)
            cache_add(queries[i], batch->variant);
        task_pace();
    }
    size_t retries = 0;
    for (size_t i = count; i-- > 0;)
        if (batch->outcomes[i] == OUTCOME_RETRY)
            queries[end - ++retries] = queries[i];
    return retries;
}

// One pass over the files. Every query gets an answer. Returns how many deserve another pass; they
// are left at the end of the array.
static size_t answer_batch(struct batch *batch, struct symbols_query **queries, size_t asked,
                           unsigned halvings) {
    const struct lookup *lookup = batch->lookup;
    struct sources *sources = &batch->sources;
    work_start(&batch->work, lookup->deadline, halvings);
    sources_open(sources, &batch->work, lookup->module);
    struct section info = image_section(
        sources->debug, image_find_section(sources->debug, ".debug_info"), SECTION_IN_ORDER);
    batch->obstacle = find_obstacle(sources, &info);
    uint64_t debug_size = lookup->kind == TABLES_CODE && !batch->obstacle ? info.size : 0;
    enum lane lane =
        debug_size > HEAVY_DEBUG_SIZE && asked > HEAVY_ADDRESSES ? LANE_HEAVY : LANE_LIGHT;
    bool has_turn = debug_size && take_turn(lane, lookup->debug_deadline);
    // A request that had the turn before us may have cached some of these meanwhile.
    size_t count = keep_unknown(batch, queries, asked);

    struct target *targets = WORK_NEW(&batch->work, struct target, count);
    batch->targets = (struct targets){targets, targets ? count : 0};
    for (size_t i = 0; i < batch->targets.count; i++)
        targets[i] = (struct target){.address = queries[i]->address - lookup->module->bias,
                                     .is_complete = !debug_size};
    batch->namesakes = (struct namesakes){0};
    batch->tables_fell_short = true;
    if (batch->targets.count)
        read_tables(batch);
    batch->work.deadline = lookup->debug_deadline;
    if (has_turn && !batch->tables_fell_short)
        batch->is_damaged = !dwarf_describe(sources->debug, &sources->shared, &batch->targets);

    for (size_t i = 0; i < count; i++) {
        struct target bare = {.address = queries[i]->address - lookup->module->bias};
        const struct target *target = targets ? &targets[i] : &bare;
        compose(batch, target, queries[i]);
        batch->outcomes[i] = find_outcome(batch, target);
        task_pace();
    }
    // The cache doubles for a moment when it is full, so the reader's memory is freed first.
    sources_close(sources);
    work_end(&batch->work);
    size_t retries = apply_outcomes(batch, queries, count, asked);
    lane_users[lane] -= has_turn;
    return retries;
}

// Moves those that the delegate can't answer to the front, and counts them.
static size_t ask_delegate(const struct lookup *lookup, struct symbols_query **queries,
                           size_t count) {
    if (!delegate || !lookup->may_delegate || count == 0)
        return count;
    delegate(lookup, queries, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!queries[i]->lines)
            queries[kept++] = queries[i];
    return kept;
}

void lookup_set_delegate(lookup_delegate *function) {
    delegate = function;
}

unsigned lookup_variant(const struct module *module, enum tables_kind kind) {
    return 2 * kind + sources_has_debug_package(module);
}

void lookup_answer(const struct lookup *lookup, struct symbols_query **queries, size_t count) {
    uint8_t outcomes[BATCH];
    struct batch batch = {.lookup = lookup,
                          .variant = lookup_variant(lookup->module, lookup->kind),
                          .outcomes = outcomes};
    count = ask_delegate(lookup, queries, keep_unknown(&batch, queries, count));
    for (unsigned halvings = 0; count > 0;) {
        size_t most = (size_t)BATCH >> halvings, asked = count < most ? count : most;
        size_t retries = answer_batch(&batch, queries, asked, halvings);
        if (retries > 0 && halvings < MAX_HALVINGS)
            halvings++;
        else if (retries == asked)
            retries = 0;
        queries += asked - retries;
        count -= asked - retries;
    }
}
