#include "shim/server/routes/relay.h"

#include "encoder/escape.h"
#include "shim/report/memory/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define STANDARD_TRACE SECOND
#define SEPARATORS "+& \t\r\n"

enum { MAX_TRACE_SECONDS = 600, ADDRESSES_AT_ONCE = 8000 };

_Static_assert(sizeof(struct question) + ADDRESSES_AT_ONCE * sizeof(uintptr_t) <=
                   CHANNEL_LARGEST_FRAME,
               "a question is one frame");

void relay_cmdline(struct route_context *context) {
    struct gathering gathering = routes_ask_main(context, QUESTION_ARGUMENTS);
    const struct answer *answer = routes_gather(context, &gathering);
    if (!answer || answer->bytes.size == 0)
        return;
    char *words = answer->bytes.bytes;
    size_t size = answer->bytes.size;
    // A browser has no way to show the NUL between two arguments.
    for (size_t i = 0; i < size && request_is_for_reader(&context->exchange->request); i++)
        if (!words[i])
            words[i] = '\n';
    exchange_append(context->exchange, words, size);
}

// Reads on from `*text`, passing over words that are not addresses, such as parameters.
static size_t read_addresses(const char **text, uintptr_t addresses[ADDRESSES_AT_ONCE]) {
    size_t count = 0;
    for (size_t words = 0; words < ADDRESSES_AT_ONCE && **text; words++) {
        const char *word = *text + strspn(*text, SEPARATORS);
        char *end;
        *text = word + strcspn(word, SEPARATORS);
        addresses[count] = strtoull(word, &end, 0);
        count += isdigit((unsigned char)*word) && end == *text && addresses[count] != 0;
    }
    return count;
}

static bool name_addresses(struct route_context *context, const uintptr_t *addresses,
                           size_t count) {
    struct buffer *body = &context->exchange->body;
    struct gathering gathering = routes_ask_main(context, QUESTION_SYMBOLS);
    gathering.details = addresses;
    gathering.details_size = count * sizeof *addresses;
    const struct answer *answer = routes_gather(context, &gathering);
    if (!answer)
        return false;
    struct question_fields names = {.bytes = &answer->bytes};
    for (size_t i = 0; i < count; i++) {
        const char *name = question_next_text(&names);
        if (*name) {
            buffer_format(body, "%#" PRIxPTR " ", addresses[i]);
            escape_line(body, name);
            buffer_append_text(body, "\n");
        }
        allocator_pace_at(body->allocator, i);
    }
    return !gathering.arena->allocator.failed;
}

// The reply can be far larger than the request, so a long one goes out piece by piece.
void relay_symbol(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct buffer *body = &exchange->body;
    const char *text = exchange_is_method(exchange, "POST") ? buffer_text(&exchange->request.body)
                                                            : exchange->request.query;
    buffer_append_text(body, "num_symbols: 1\n");
    while (*text && exchange_begin_turn(exchange, context->name)) {
        uintptr_t addresses[ADDRESSES_AT_ONCE];
        size_t count = read_addresses(&text, addresses);
        if (count > 0 && !name_addresses(context, addresses, count))
            return;
        arena_release(&exchange->work);
        connection_end_work(exchange->connection);
        if (*text) {
            if (!exchange_stream(exchange, body->bytes, body->size))
                return;
            buffer_resize(body, 0);
        }
        task_pace();
    }
}

static bool stream_trace(void *exchange, const void *bytes, size_t size) {
    return exchange_stream(exchange, bytes, size);
}

void relay_trace(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct gathering gathering = routes_ask_main(context, QUESTION_TRACE);
    gathering.question.duration = STANDARD_TRACE;
    gathering.stream = stream_trace;
    gathering.context = exchange;
    if (!routes_read_seconds(context, MAX_TRACE_SECONDS, &gathering.question.duration) ||
        !exchange_begin_timed(exchange))
        return;
    exchange->content = CONTENT_FILE;
    exchange->file_name = "trace";
    if (exchange_is_method(exchange, "HEAD"))
        exchange_stream(exchange, NULL, 0);
    else
        routes_gather(context, &gathering);
}

static bool append_part(void *exchange, const void *bytes, size_t size) {
    exchange_append(exchange, bytes, size);
    return !((struct exchange *)exchange)->body.is_closed;
}

// Parsers of Go's dumps pass over the lines that are not part of a goroutine.
static void list_answers(struct exchange *exchange, const struct gathering *gathering) {
    for (size_t i = 0; i < gathering->count; i++) {
        const struct answer *answer = &gathering->answers[i];
        if (i > 0)
            buffer_append_text(&exchange->body, "\n");
        if (answer->failure) {
            escape_line(&exchange->body, gather_describe_failure(gathering->arena, answer));
            buffer_append_text(&exchange->body, "\n");
            continue;
        }
        if (gathering->count > 1) {
            escape_line(&exchange->body, arena_format(gathering->arena, "process %" PRId64 " (%s)",
                                                      answer->info.pid, answer->info.name));
            buffer_append_text(&exchange->body, "\n\n");
        }
        exchange_append(exchange, answer->bytes.bytes, answer->bytes.size);
    }
}

void relay_threads(struct route_context *context) {
    struct gathering gathering = routes_ask_all(context, QUESTION_THREADS);
    if (!exchange_begin_turn(context->exchange, context->name))
        return;
    // One process's answer can go out as it comes, and so may have any length.
    if (roster_count() == 0) {
        gathering.stream = append_part;
        gathering.context = context->exchange;
    }
    if (routes_gather(context, &gathering))
        list_answers(context->exchange, &gathering);
}

// Leaves only the text in the answer.
static struct memory_process take_memory_figures(struct answer *answer) {
    struct question_fields fields = {.bytes = &answer->bytes};
    struct memory_process process = {answer->info.pid, answer->info.name,
                                     .resident = question_next_figure(&fields)};
    for (size_t i = 0; i < BREAKDOWN_USES; i++)
        process.proportional[i] = question_next_figure(&fields);
    const char *text = question_next_text(&fields);
    answer->bytes = (struct buffer){.bytes = (char *)text, .size = strlen(text)};
    return process;
}

void relay_memory(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct gathering gathering = routes_ask_all(context, QUESTION_MEMORY);
    if (!exchange_begin_turn(exchange, context->name) || !routes_gather(context, &gathering))
        return;
    struct memory_process *processes =
        ARENA_NEW(gathering.arena, struct memory_process, gathering.count);
    size_t count = 0;
    for (size_t i = 0; processes && i < gathering.count; i++)
        if (!gathering.answers[i].failure)
            processes[count++] = take_memory_figures(&gathering.answers[i]);
    if (count > 1)
        memory_report_write_totals(&exchange->body, processes, count);
    if (processes)
        list_answers(exchange, &gathering);
}
