#include "shim/report/summary.h"

#include "encoder/amount.h"
#include "encoder/escape.h"
#include "shim/report/summary_rows.h"
#include "shim/support/extremes.h"
#include "shim/support/utf8.h"

#include <stdio.h>
#include <string.h>

enum {
    FINDING_LINES = 3,
    NOTE_LINES = 2,
    WIDEST_NAME = 56,
    WIDEST_CELL = 16,
    LONGEST_CALLEE = 32,
    GAP = 2
};

// How much of each list is shown. The first of these that fits is used, and the last always does.
static const struct limits {
    size_t findings, rows, table_rows, notes;
} all_limits[] = {{16, 5, 6, 8}, {8, 4, 6, 4}, {6, 3, 6, 3}, {5, 3, 5, 3},
                  {5, 2, 4, 2},  {4, 2, 0, 2}, {4, 1, 0, 1}, {2, 1, 0, 1}};

struct writer {
    struct buffer text;
    struct summary summary;
    struct summary_rows rows[SUMMARY_MAX_SECTIONS];
    struct limits limits;
};

static void add_item(struct summary_item *items, size_t most, const char *text, const char *more) {
    for (size_t i = 0; text && i < most; i++) {
        if (!items[i].text)
            items[i] = (struct summary_item){text, more};
        if (strcmp(items[i].text, text) == 0)
            return;
    }
}

void summary_add_finding(struct summary *summary, const char *text, const char *more) {
    add_item(summary->findings, SUMMARY_MAX_FINDINGS, text, more);
}

void summary_add_note(struct summary *summary, const char *text, const char *more) {
    add_item(summary->notes, SUMMARY_MAX_NOTES, text, more);
}

// Passes over as much of `*text` as fits `most` columns, and gives its width. Any character from
// the East Asian ones on is taken to be wide.
static int64_t pass_columns(const char **text, int64_t most) {
    enum { FIRST_WIDE = 0x2e80 };
    int64_t width = 0;
    for (const char *next = *text; *next; *text = next) {
        int64_t more = 1 + (utf8_next(&next).code >= FIRST_WIDE);
        if (width + more > most)
            break;
        width += more;
    }
    return width;
}

static int64_t width_of(const char *text) {
    return pass_columns(&text, INT64_MAX);
}

// Appends as much as fits, and gives its width.
static int64_t put(struct buffer *out, const char *text, int64_t most) {
    bool is_cut = width_of(text) > most;
    const char *end = text;
    int64_t width = pass_columns(&end, most - is_cut);
    escape_line(out, allocator_text(out->allocator, text, (size_t)(end - text)));
    buffer_append_text(out, is_cut ? UTF8_CUT_MARK : "");
    return width + is_cut;
}

static void pad(struct buffer *out, int64_t width) {
    buffer_format(out, "%*s", (int)larger(width, 0), "");
}

// Ends a line of `used` columns with the request that shows more, or gives that a line of its own.
static void end_line(struct buffer *out, int64_t used, const char *more, int64_t indent) {
    if (more) {
        bool fits = used + GAP + width_of(more) <= SUMMARY_WIDTH;
        buffer_append_text(out, fits ? "" : "\n");
        pad(out, fits ? SUMMARY_WIDTH - used - width_of(more) : indent);
        escape_line(out, more);
    }
    buffer_append_text(out, "\n");
}

static void write_item(struct buffer *out, const char *mark, struct summary_item item, int lines) {
    int64_t indent = width_of(mark), room = SUMMARY_WIDTH - indent;
    const char *text = item.text;
    buffer_append_text(out, mark);
    for (; lines > 1 && width_of(text) > room; lines--) {
        const char *end = text;
        pass_columns(&end, room);
        const char *space = memrchr(text, ' ', (size_t)(end - text) + 1);
        end = space ? space : end;
        put(out, allocator_text(out->allocator, text, (size_t)(end - text)), room);
        buffer_append_text(out, "\n");
        pad(out, indent);
        text = end + (*end == ' ');
    }
    end_line(out, indent + put(out, text, room), item.more, indent);
}

static void write_items(struct buffer *out, const char *mark, const struct summary_item *items,
                        size_t capacity, size_t most, int lines) {
    size_t count = 0;
    while (count < capacity && items[count].text)
        count++;
    buffer_append_text(out, count ? "\n" : "");
    for (size_t i = 0; i < count && i < most; i++)
        write_item(out, mark, items[i], lines);
    if (count > most)
        buffer_format(out, "%s%zu more did not fit.\n", mark, count - most);
}

static void write_figures(struct buffer *out, const struct summary_figure *figures) {
    size_t count = 0;
    int64_t width = 0;
    for (; count < SUMMARY_MAX_FIGURES && figures[count].name; count++)
        width = larger(width, smaller(width_of(figures[count].name), WIDEST_CELL));
    buffer_append_text(out, count ? "\n" : "");
    for (size_t i = 0; i < count; i++) {
        pad(out, width + GAP - put(out, figures[i].name, width));
        put(out, figures[i].text, SUMMARY_WIDTH - width - GAP);
        buffer_append_text(out, "\n");
    }
}

// The names get the width that the other columns leave.
static void write_table(struct writer *writer) {
    struct buffer *out = &writer->text;
    const char *(*table)[SUMMARY_MAX_CELLS] = writer->summary.table;
    size_t count = 0;
    int64_t widths[SUMMARY_MAX_CELLS] = {0}, left = SUMMARY_WIDTH;
    for (; count < writer->limits.table_rows && table[count][0]; count++)
        for (size_t i = 0; i < SUMMARY_MAX_CELLS && table[count][i]; i++)
            widths[i] = larger(widths[i], width_of(table[count][i]));
    for (size_t i = 1; i < SUMMARY_MAX_CELLS && widths[i]; i++)
        left -= GAP + (widths[i] = smaller(widths[i], WIDEST_CELL));
    widths[0] = smaller(widths[0], smaller(left, WIDEST_NAME));
    buffer_append_text(out, count ? "\n" : "");
    for (size_t row = 0; row < count; row++) {
        int64_t spare = widths[0] - put(out, table[row][0], widths[0]);
        for (size_t i = 1; i < SUMMARY_MAX_CELLS && table[row][i]; i++, spare = 0) {
            pad(out, spare + GAP + larger(widths[i] - width_of(table[row][i]), 0));
            put(out, table[row][i], widths[i]);
        }
        buffer_append_text(out, "\n");
    }
    if (count && writer->summary.table_end.text)
        write_item(out, "", writer->summary.table_end, 1);
}

static double percent(int64_t part, int64_t whole) {
    return 100 * (double)part / (double)whole;
}

static void write_row(struct buffer *out, const struct summary_section *section,
                      const struct summary_row *row, int64_t total) {
    int64_t value = row->values[section->column];
    char figures[sizeof(struct amount) + 16], callee[2 * LONGEST_CALLEE] = "";
    snprintf(figures, sizeof figures, "%10s %4.0f%%  ",
             amount_format(value, section->profile->shape.values[section->column].unit).text,
             percent(value, total));
    if (row->callee)
        snprintf(callee, sizeof callee, ", %.0f%% in %s%s", percent(row->in_callee, value),
                 summary_rows_shorten(out->allocator, row->callee, LONGEST_CALLEE),
                 row->is_callee_module ? "+0x" UTF8_CUT_MARK : "");
    int64_t room = SUMMARY_WIDTH - put(out, figures, SUMMARY_WIDTH) - width_of(callee);
    put(out, summary_rows_shorten(out->allocator, row->name, (size_t)room), room);
    escape_line(out, callee);
    buffer_append_text(out, "\n");
}

static void write_section(struct writer *writer, const struct summary_section *section,
                          const struct summary_rows *rows) {
    struct buffer *out = &writer->text;
    struct amount total =
        amount_format(rows->total, section->profile->shape.values[section->column].unit);
    buffer_append_text(out, "\n");
    int64_t used = put(out, section->title, SUMMARY_WIDTH - GAP - width_of(total.text));
    buffer_format(out, ": %s", total.text);
    end_line(out, used + GAP + width_of(total.text), section->more, GAP);
    for (size_t i = 0; i < rows->count && i < writer->limits.rows; i++)
        write_row(out, section, &rows->rows[i], rows->total);
}

// Gives the number of lines.
static size_t write_all(struct writer *writer) {
    struct buffer *out = &writer->text;
    const struct summary *summary = &writer->summary;
    buffer_resize(out, 0);
    write_item(out, "", (struct summary_item){.text = summary->heading}, 1);
    write_items(out, "! ", summary->findings, SUMMARY_MAX_FINDINGS, writer->limits.findings,
                FINDING_LINES);
    if (!summary->findings[0].text)
        write_items(out, "", &(struct summary_item){.text = summary->calm}, 1, 1, NOTE_LINES);
    write_figures(out, summary->figures);
    write_table(writer);
    for (size_t i = 0; i < SUMMARY_MAX_SECTIONS; i++)
        if (writer->rows[i].count)
            write_section(writer, &summary->sections[i], &writer->rows[i]);
    write_items(out, "Note: ", summary->notes, SUMMARY_MAX_NOTES, writer->limits.notes, NOTE_LINES);
    size_t lines = 0;
    for (size_t i = 0; i < out->size; i++)
        lines += out->bytes[i] == '\n';
    return lines;
}

void summary_write(struct buffer *out, const struct summary *summary) {
    struct writer writer = {.text.allocator = out->allocator, .summary = *summary};
    const char *nameless = NULL;
    for (size_t i = 0; i < SUMMARY_MAX_SECTIONS && summary->sections[i].title; i++) {
        const struct summary_section *section = &summary->sections[i];
        if (section->profile)
            writer.rows[i] = summary_rows_find(section->profile, section->column);
        nameless = nameless ? nameless : writer.rows[i].nameless;
    }
    struct buffer note = {.allocator = out->allocator};
    if (nameless && strcmp(nameless, SUMMARY_ROWS_GENERATED) == 0)
        buffer_append_text(&note, SUMMARY_ROWS_GENERATED
                           " is generated code, which needs a perf map. For Java, start with "
                           "-XX:+PreserveFramePointer, and run: jcmd PID Compiler.perfmap");
    else if (nameless)
        buffer_format(
            &note,
            "%s is stripped, so its nameless code is shown under a named caller, or by offset.",
            nameless);
    summary_add_note(&writer.summary, note.bytes, NULL);
    for (size_t i = 0; i < COUNT_OF(all_limits); i++) {
        writer.limits = all_limits[i];
        if (write_all(&writer) <= SUMMARY_LINES)
            break;
    }
    buffer_append(out, writer.text.bytes, writer.text.size);
}
