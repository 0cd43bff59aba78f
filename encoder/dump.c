#include "encoder/dump.h"

#include "encoder/escape.h"

#include <inttypes.h>
#include <string.h>

static const struct profile_line NAMELESS = {"[unknown]", "", "", 0, 0};

// Parsers end the state at the first `,` or `]`.
static void append_state_text(struct buffer *out, const char *before, const char *text,
                              const char *after) {
    if (!text || !*text)
        return;
    buffer_append_text(out, before);
    escape_field(out, text, ",[]", ";{}");
    buffer_append_text(out, after);
}

static void append_heading(struct buffer *out, const struct dump_thread *thread) {
    buffer_format(out, "goroutine %" PRIu64 " [", thread->id);
    append_state_text(out, "", thread->state && *thread->state ? thread->state : "unknown", "");
    append_state_text(out, " (", thread->name, ")");
    if (thread->object)
        buffer_format(out, " on 0x%" PRIx64, thread->object);
    append_state_text(out, " ", thread->object_name, "");
    if (thread->holder)
        buffer_format(out, " held by %" PRIu64, thread->holder);
    if (thread->is_deadlocked)
        buffer_append_text(out, " deadlock");
    append_state_text(out, " ", thread->detail, "");
    if (thread->minutes > 0)
        buffer_format(out, ", %" PRId64 " minutes", thread->minutes);
    buffer_append_text(out, "]:\n");
}

// Parsers know a line by how it starts, and find a function's arguments by the parentheses.
static void append_function(struct buffer *out, const char *name) {
    static const char *const misleading[] = {"#", " ", "...", "goroutine ", "created by "};
    bool misleads = (unsigned char)name[0] < ' ';
    for (size_t i = 0; i < sizeof misleading / sizeof *misleading; i++)
        misleads |= strncmp(name, misleading[i], strlen(misleading[i])) == 0;
    if (misleads)
        buffer_append_text(out, "_");
    escape_field(out, name, "()", "{}");
}

static void append_source(struct buffer *out, const struct profile_line *line, uint64_t offset) {
    bool is_known = line->file && *line->file;
    buffer_append_text(out, "\t");
    escape_field(out, is_known ? line->file : "??", ": ", "__");
    buffer_format(out, ":%" PRId64 " +0x%" PRIx64 "\n", is_known && line->line > 0 ? line->line : 0,
                  offset);
}

void dump_write_frame(struct buffer *out, const struct profile_location *frame) {
    const struct profile_line *lines = frame->line_count ? frame->lines : &NAMELESS;
    for (size_t i = 0; i == 0 || i < frame->line_count; i++) {
        append_function(out, lines[i].name);
        buffer_append_text(out, "(...)\n");
        append_source(out, &lines[i], frame->function_offset);
    }
}

static void append_creator(struct buffer *out, const struct profile_location *frame, uint64_t id) {
    const struct profile_line *line = frame->line_count ? frame->lines : &NAMELESS;
    buffer_append_text(out, "created by ");
    append_function(out, line->name);
    if (id)
        buffer_format(out, " in goroutine %" PRIu64, id);
    buffer_append_text(out, "\n");
    append_source(out, line, frame->function_offset);
}

void dump_write(struct buffer *out, const struct dump_thread *thread) {
    if (out->size)
        buffer_append_text(out, "\n");
    append_heading(out, thread);
    if (thread->depth == 0)
        dump_write_frame(out, &(struct profile_location){0});
    for (size_t i = 0; i < thread->depth; i++)
        dump_write_frame(out, &thread->frames[i]);
    if (thread->created_by)
        append_creator(out, thread->created_by, thread->creator);
    out->allocator->pace();
}

void dump_write_note(struct buffer *out, const char *sentence) {
    buffer_append_text(out, "\n# ");
    escape_line(out, sentence);
    buffer_append_text(out, "\n");
}
