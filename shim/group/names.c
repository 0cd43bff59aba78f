#include "shim/group/names.h"

#include "shim/base/io/task.h"
#include "shim/group/member.h"
#include "shim/group/question.h"
#include "shim/support/hash.h"
#include "shim/symbols/cache.h"

#include <string.h>
#include <sys/auxv.h>

// The other process has the same time limit as we do, and may have started later.
#define EXTRA_TIME (300 * MILLISECOND)

enum { MAX_INLINED = 1024 };

struct awaited {
    struct awaited *next;
    struct task *task;
    uint64_t call;
    struct buffer *reply;
    bool is_whole, is_over;
};

static SERVER_STATE struct awaited *all_awaited;
static SERVER_STATE uint64_t last_call;

static size_t request_size(uint64_t count) {
    return offsetof(struct names_request, offsets) + count * sizeof(uint64_t);
}

static struct names_build build_of(const struct module *module) {
    struct names_build build = {.path_hash = hash_bytes(0, module->path, strlen(module->path)),
                                .variant = lookup_variant(module, TABLES_CODE)};
    memcpy(build.id, module->build_id, module->build_id_size);
    return build;
}

static void write_answer(struct buffer *out, const struct symbols_query *query, unsigned variant) {
    question_add_number(out, (int64_t)query->line_count);
    question_add_number(out, cache_peek(query->module, query->address, variant) != NULL);
    question_add_number(out, query->is_named);
    question_add_number(out, (int64_t)query->function_offset);
    question_add_text(out, query->caveat ? query->caveat : "");
    for (const struct profile_line *line = query->lines; line < query->lines + query->line_count;
         line++) {
        question_add_text(out, line->name);
        question_add_text(out, line->system_name);
        question_add_text(out, line->file);
        question_add_number(out, line->line);
        question_add_number(out, line->start_line);
    }
}

static bool read_answer(struct question_fields *fields, struct intern *texts,
                        struct symbols_query *query, unsigned variant) {
    int64_t count = question_next_number(fields);
    struct profile_line *lines =
        count > 0 && count <= MAX_INLINED
            ? allocator_array(texts->allocator, (size_t)count, sizeof *lines)
            : NULL;
    if (!lines)
        return false;
    bool is_final = question_next_number(fields);
    query->is_named = question_next_number(fields);
    query->function_offset = (uintptr_t)question_next_number(fields);
    const char *caveat = question_next_text(fields);
    query->caveat = *caveat ? intern_keep(texts, caveat) : NULL;
    for (struct profile_line *line = lines; line < lines + count; line++) {
        line->name = intern_keep(texts, question_next_text(fields));
        line->system_name = intern_keep(texts, question_next_text(fields));
        line->file = intern_keep(texts, question_next_text(fields));
        line->line = question_next_number(fields);
        line->start_line = question_next_number(fields);
    }
    query->lines = lines;
    query->line_count = (size_t)count;
    if (is_final && !texts->allocator->failed)
        cache_add(query, variant);
    return true;
}

// Only modules that have been looked up are known by build id. So look up the two likeliest: the
// one at the other process's address, and libc.
const struct module *names_find_build(struct arena *arena, const uint8_t id[MODULE_BUILD_ID_MAX],
                                      uintptr_t address_hint) {
    modules_look_up(arena, address_hint);
    modules_look_up(arena, (uintptr_t)getauxval);
    return modules_look_up_build(arena, id);
}

void names_answer(struct arena *arena, const void *bytes, size_t size, struct buffer *out) {
    const struct names_request *request = bytes;
    if (size < request_size(1) || request->count > NAMES_MAX_ADDRESSES ||
        size != request_size(request->count))
        return;
    const struct module *module = names_find_build(arena, request->build.id, request->address_hint);
    struct symbols_query *queries = ARENA_NEW(arena, struct symbols_query, request->count);
    if (!module || !queries)
        return;
    struct names_build build = build_of(module);
    if (memcmp(&build, &request->build, sizeof build) != 0)
        return;
    for (size_t i = 0; i < request->count; i++)
        queries[i] = (struct symbols_query){module, .address = module->bias + request->offsets[i]};
    symbols_resolve_batch(arena, queries, request->count,
                          &(struct symbols_budget){.is_last_batch = true, .is_for_others = true});
    for (size_t i = 0; i < request->count; i++)
        write_answer(out, &queries[i], (unsigned)build.variant);
}

void names_on_reply(const struct channel_frame *message) {
    for (struct awaited *awaited = all_awaited; awaited; awaited = awaited->next) {
        if (message && message->call != awaited->call)
            continue;
        if (message)
            buffer_append(awaited->reply, message->bytes, message->size);
        awaited->is_whole = message && message->size == 0;
        awaited->is_over = !message || awaited->is_whole;
        task_wake(awaited->task);
    }
}

bool names_call(enum channel_kind kind, const void *request, size_t size, struct buffer *reply,
                int64_t deadline) {
    struct awaited awaited = {all_awaited, task_current(), ++last_call, .reply = reply};
    if (!member_tell_leader(kind, awaited.call, request, size))
        return false;
    all_awaited = &awaited;
    while (!awaited.is_over && clock_now() < deadline)
        task_pause(deadline);
    struct awaited **link = &all_awaited;
    while (*link != &awaited)
        link = &(*link)->next;
    *link = awaited.next;
    return awaited.is_whole;
}

void names_ask_leader(const struct lookup *lookup, struct symbols_query *const *queries,
                      size_t count) {
    const struct module *module = lookup->module;
    if (lookup->kind != TABLES_CODE || !module->build_id_size || module->is_vdso ||
        count > NAMES_MAX_ADDRESSES || clock_now() >= lookup->debug_deadline)
        return;
    struct names_request request = {build_of(module), module->code_start, .count = count};
    for (size_t i = 0; i < count; i++)
        request.offsets[i] = queries[i]->address - module->bias;

    struct arena arena;
    arena_start(&arena);
    struct buffer reply = {.allocator = &arena.allocator};
    bool is_whole = names_call(CHANNEL_NEED_NAMES, &request, request_size(count), &reply,
                               lookup->debug_deadline + EXTRA_TIME);
    struct question_fields fields = {.bytes = &reply};
    for (size_t i = 0;
         is_whole && !arena.allocator.failed && i < count &&
         read_answer(&fields, lookup->texts, queries[i], (unsigned)request.build.variant);
         i++)
        task_pace();
    arena_release(&arena);
}
