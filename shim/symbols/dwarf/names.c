#include "shim/symbols/dwarf/names.h"

#include "shim/support/sort.h"
#include "shim/symbols/demangle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Real chains have three links: an instance, its abstract origin, and that one's declaration.
enum { MAX_LINKS = 8, MAX_SCOPES = 16 };

static const uint8_t cpp_languages[] = {0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b};

struct reference {
    struct reader_file *file; // NULL for none
    uint64_t offset;
};

struct search {
    struct names *names;
    struct unit *unit;
};

static bool holds(const struct unit *unit, struct reference reference) {
    return unit->format.file == reference.file && !unit->children.failed &&
           reference.offset >= unit->children.at && reference.offset < unit->children.end;
}

static bool list_units_past(struct work *work, struct reader_file *file, uint64_t offset) {
    struct cursor cursor = cursor_at(&file->sections[DEBUG_INFO], file->units_end);
    while (file->units_end <= offset) {
        unsigned offset_size;
        if (reader_take_record(&cursor, &offset_size).failed ||
            !allocator_reserve(&work->allocator, &file->unit_starts, &file->unit_capacity,
                               file->unit_count + 1, sizeof *file->unit_starts))
            return false;
        file->unit_starts[file->unit_count++] = file->units_end;
        file->units_end = cursor.at;
    }
    return true;
}

static uint64_t start_at(const void *starts, size_t index) {
    return ((const uint64_t *)starts)[index];
}

// Good until the next call.
static struct unit *find_unit(const struct search *search, struct reference reference) {
    struct names *names = search->names;
    struct reader *reader = search->unit->format.reader;
    if (holds(search->unit, reference))
        return search->unit;
    if (reference.file == &reader->split) // which has one unit at a time
        return NULL;
    for (size_t i = 0; i < NAMES_UNITS; i++)
        if (holds(&names->units[i], reference))
            return &names->units[i];
    if (!list_units_past(reader->work, reference.file, reference.offset))
        return NULL;
    // The first unit starts at 0, so there is one before the next.
    const uint64_t *starts = reference.file->unit_starts;
    size_t next =
        sort_first_from(starts, reference.file->unit_count, reference.offset + 1, start_at);
    struct unit *unit = &names->units[names->opened++ % NAMES_UNITS];
    struct cursor cursor = cursor_at(&reference.file->sections[DEBUG_INFO], starts[next - 1]);
    return unit_open(unit, reader, reference.file, &cursor) && holds(unit, reference) ? unit : NULL;
}

static struct unit *read_entry(const struct search *search, struct reference reference,
                               struct unit_entry *entry) {
    struct unit *unit = find_unit(search, reference);
    if (!unit)
        return NULL;
    struct cursor cursor = unit->children;
    cursor.at = reference.offset;
    const struct unit_abbreviation *abbreviation = unit_begin_entry(unit, &cursor);
    if (abbreviation)
        unit_read_entry(unit, &cursor, abbreviation, entry);
    return abbreviation && !cursor.failed ? unit : NULL;
}

static struct reference follow(struct reader *reader, const struct unit_entry *entry) {
    struct value link = entry->values[entry->values[AT_ORIGIN].kind ? AT_ORIGIN : AT_SPECIFICATION];
    if (link.kind != VALUE_REFERENCE)
        return (struct reference){0};
    if (link.section == &reader->split.sections[DEBUG_INFO])
        return (struct reference){&reader->split, link.number};
    bool is_shared = link.section == &reader->shared.sections[DEBUG_INFO];
    return (struct reference){is_shared ? &reader->shared : &reader->own, link.number};
}

// Prefers a mangled name, which is complete. Any other linkage name is an internal alias, such as
// glibc's __GI_strlen. Returns the last entry of the chain: the declaration.
static struct reference read_name(const struct search *search, struct reference reference,
                                  char name[TEXT_SIZE], struct target_frame *frame) {
    struct reader *reader = search->unit->format.reader;
    struct reference last = reference;
    *name = '\0';
    for (int link = 0; reference.file && link < MAX_LINKS; link++) {
        struct unit_entry entry;
        char text[TEXT_SIZE];
        const struct unit *unit = read_entry(search, reference, &entry);
        if (!unit) {
            reader->is_damaged = true;
            break;
        }
        if (!frame->start_line)
            frame->start_line = (uint32_t)entry.values[AT_DECL_LINE].number;
        if (!demangle_is_mangled(name) && unit_text(unit, entry.values[AT_LINKAGE_NAME], text) &&
            demangle_is_mangled(text) && strlen(text) < TEXT_SIZE - 1)
            memcpy(name, text, strlen(text) + 1);
        if (!*name)
            unit_text(unit, entry.values[AT_NAME], name);
        // Rust's older symbols call every closure `{{closure}}`. Its entry says `{closure#1}`.
        if (strstr(name, "$closure$") && unit_text(unit, entry.values[AT_NAME], text) &&
            strchr(text, '#'))
            frame->earlier_closures = (uint32_t)strtoul(strchr(text, '#') + 1, NULL, 10);
        if (demangle_is_mangled(name) && frame->start_line)
            break;
        last = reference;
        reference = follow(reader, &entry);
    }
    return last;
}

struct scope {
    uint64_t offset, tag;
};

// Lists the entries around the one at `offset`, outermost first. gcc says where each entry's
// sibling is unless it is the last, so this reads little. With other compilers it finds none.
static size_t find_scopes(struct unit *unit, uint64_t offset, struct scope scopes[MAX_SCOPES]) {
    size_t count = 0;
    struct cursor cursor = unit->children;
    while (cursor.at < offset && count < MAX_SCOPES) {
        uint64_t start = cursor.at;
        const struct unit_abbreviation *abbreviation = unit_begin_entry(unit, &cursor);
        if (!abbreviation)
            return 0;
        if (!abbreviation->has_children) {
            unit_skip_entry(unit, &cursor, abbreviation);
            continue;
        }
        struct unit_entry entry;
        unit_read_entry(unit, &cursor, abbreviation, &entry);
        struct value sibling = entry.values[AT_SIBLING];
        if (sibling.kind && sibling.number <= offset)
            cursor_skip(&cursor, sibling.number - cursor.at);
        else
            scopes[count++] = (struct scope){start, abbreviation->tag};
    }
    return cursor.at == offset ? count : 0;
}

static bool is_type(uint64_t tag) {
    return tag == TAG_CLASS || tag == TAG_STRUCTURE || tag == TAG_UNION;
}

// Which of a function's local types this one is, from 1. Unlike a line, that outlasts most edits.
static size_t number_type(struct unit *unit, uint64_t function, uint64_t type) {
    size_t number = 1;
    struct cursor cursor = unit->children;
    for (cursor.at = function; cursor.at < type && work_step(unit->format.reader->work);) {
        const struct unit_abbreviation *abbreviation = unit_begin_entry(unit, &cursor);
        if (abbreviation)
            unit_skip_entry(unit, &cursor, abbreviation);
        number += abbreviation && is_type(abbreviation->tag);
    }
    return number;
}

static void append(char whole[TEXT_SIZE], const char *part, const char *ending) {
    size_t length = strlen(whole);
    if (snprintf(whole + length, TEXT_SIZE - length, "%s%s", part, ending) < 0)
        whole[length] = '\0';
}

// gcc gives no mangled name to lambdas and other local functions, which would all be `operator()`.
// A lambda's first line is that of its closure's type.
static void qualify(const struct search *search, struct reference declaration, char name[TEXT_SIZE],
                    uint32_t *start_line) {
    struct unit *unit = find_unit(search, declaration);
    struct scope scopes[MAX_SCOPES];
    size_t count = unit ? find_scopes(unit, declaration.offset, scopes) : 0;
    char whole[TEXT_SIZE] = "", part[TEXT_SIZE];
    uint64_t function = 0; // the innermost so far
    for (size_t i = 0; i < count; i++) {
        uint64_t tag = scopes[i].tag;
        struct target_frame scope = {0};
        if (tag != TAG_NAMESPACE && tag != TAG_SUBPROGRAM && !is_type(tag))
            continue;
        read_name(search, (struct reference){declaration.file, scopes[i].offset}, part, &scope);
        if (!*start_line && i + 1 == count && tag != TAG_NAMESPACE && (!*part || *part == '<'))
            *start_line = scope.start_line;
        if (tag == TAG_SUBPROGRAM && demangle_is_mangled(part)) {
            demangle(part, whole);
            append(whole, "()", "::");
        } else if ((!*part || *part == '<') && function && is_type(tag) &&
                   (unit = find_unit(search, declaration))) {
            snprintf(part, sizeof part, "{unnamed type#%zu}",
                     number_type(unit, function, scopes[i].offset));
            append(whole, part, "::");
        } else if (!*part || *part == '<') {
            append(whole, tag == TAG_NAMESPACE ? "(anonymous namespace)" : "{unnamed type}", "::");
        } else {
            append(whole, part, tag == TAG_SUBPROGRAM ? "()::" : "::");
        }
        function = tag == TAG_SUBPROGRAM ? scopes[i].offset : function;
    }
    append(whole, name, "");
    memcpy(name, whole, strlen(whole) + 1);
}

void names_find(struct names *names, struct unit *unit, uint64_t offset,
                struct target_frame *frame) {
    struct search search = {names, unit};
    char name[TEXT_SIZE];
    struct reference declaration =
        read_name(&search, (struct reference){unit->format.file, offset}, name, frame);
    uint64_t language = unit->root.values[AT_LANGUAGE].number;
    if (*name && !demangle_is_mangled(name) && language <= UINT8_MAX &&
        memchr(cpp_languages, (int)language, sizeof cpp_languages))
        qualify(&search, declaration, name, &frame->start_line);
    frame->name = intern_keep(&unit->format.reader->work->texts, name);
}
