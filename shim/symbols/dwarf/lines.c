#include "shim/symbols/dwarf/lines.h"

#include <stdio.h>
#include <string.h>

enum { CONTENT_PATH = 1, CONTENT_DIRECTORY = 2, FORM_STRING = 0x08, MAX_COLUMNS = 16 };
enum { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONST_ADD_PC = 8, FIXED_ADVANCE_PC };
enum { END_SEQUENCE = 1, SET_ADDRESS };

struct lines_path {
    struct value name;
    uint64_t directory;
    const char *whole; // once it has been asked for
};

struct row {
    uint64_t address, file, line;
};

struct machine {
    struct row row, previous;
    bool has_previous, is_discarded;
    size_t next; // the first target at or after `previous`
};

static void add_path(struct lines *lines, struct lines_paths *paths, struct cursor *header,
                     struct lines_path path) {
    struct work *work = lines->format.reader->work;
    if (work_step(work) && allocator_reserve(&work->allocator, &paths->items, &paths->capacity,
                                             paths->count + 1, sizeof path))
        paths->items[paths->count++] = path;
    else
        cursor_fail(header);
}

// Before version 5, both lists are numbered from 1 and end with an empty name.
static void read_old_paths(struct lines *lines, struct lines_paths *paths, struct cursor *header) {
    add_path(lines, paths, header, (struct lines_path){0});
    for (;;) {
        struct lines_path path = {.name = reader_value(&lines->format, header, FORM_STRING)};
        if (header->failed || header->at == path.name.number + 1)
            return;
        if (paths == &lines->files) {
            path.directory = cursor_unsigned(header);
            cursor_unsigned(header); // its time
            cursor_unsigned(header); // its size
        }
        add_path(lines, paths, header, path);
    }
}

static void read_paths(struct lines *lines, struct lines_paths *paths, struct cursor *header) {
    if (lines->format.version < 5)
        return read_old_paths(lines, paths, header);
    uint64_t contents[MAX_COLUMNS], forms[MAX_COLUMNS];
    unsigned columns = cursor_byte(header);
    if (columns > MAX_COLUMNS)
        return cursor_fail(header);
    for (unsigned i = 0; i < columns; i++) {
        contents[i] = cursor_unsigned(header);
        forms[i] = cursor_unsigned(header);
    }
    uint64_t count = cursor_unsigned(header);
    if (count > header->end - header->at)
        cursor_fail(header);
    while (count-- && !header->failed) {
        struct lines_path path = {0};
        for (unsigned i = 0; i < columns; i++) {
            struct value value = reader_value(&lines->format, header, forms[i]);
            if (contents[i] == CONTENT_PATH)
                path.name = value;
            else if (contents[i] == CONTENT_DIRECTORY)
                path.directory = value.number;
        }
        add_path(lines, paths, header, path);
    }
}

void lines_open(struct lines *lines, const struct unit *unit) {
    struct reader_format *format = &lines->format;
    struct cursor *program = &lines->program;
    struct value offset = unit->root.values[AT_STMT_LIST];
    lines->unit = unit;
    lines->directories.count = lines->files.count = 0;
    *format = unit->format;
    *program = (struct cursor){0};
    if (!offset.kind)
        return;

    struct cursor table = cursor_at(&format->file->sections[DEBUG_LINE], offset.number);
    *program = reader_take_record(&table, &format->offset_size);
    format->version = (unsigned)cursor_number(program, 2);
    cursor_skip(program, format->version >= 5 ? 2 : 0); // the sizes of an address and a segment
    struct cursor header = cursor_take(program, cursor_number(program, format->offset_size));
    lines->instruction_size = cursor_byte(&header);
    cursor_skip(&header, format->version >= 4 ? 2 : 1); // what only debuggers need
    lines->line_base = (int8_t)cursor_byte(&header);
    lines->line_range = cursor_byte(&header);
    lines->first_special = cursor_byte(&header);
    for (unsigned i = 1; i < lines->first_special; i++)
        lines->argument_counts[i] = cursor_byte(&header);
    read_paths(lines, &lines->directories, &header);
    read_paths(lines, &lines->files, &header);
    if (header.failed || format->version < 2 || format->version > 5 || !lines->line_range) {
        format->reader->is_damaged = true;
        cursor_fail(program);
    }
}

static void put_under(const struct unit *unit, struct value directory, char path[TEXT_SIZE]) {
    char joined[TEXT_SIZE];
    if (*path == '/' || !unit_text(unit, directory, joined))
        return;
    size_t length = strlen(joined);
    if (snprintf(joined + length, TEXT_SIZE - length, "/%s", path) < (int)(TEXT_SIZE - length))
        memcpy(path, joined, strlen(joined) + 1);
}

// `./misc/../sysdeps//poll.c` becomes `sysdeps/poll.c`, as pprof would make it.
static void clean(char *path) {
    char *root = path + (*path == '/'), *end = root;
    size_t removable = 0;
    for (const char *part = root; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool is_parent = length == 2 && strncmp(part, "..", length) == 0;
        if (is_parent && removable) {
            removable--;
            while (end > root && *--end != '/')
                ;
        } else if (length && strncmp(part, ".", length) != 0) {
            removable += !is_parent;
            if (end > root)
                *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
        }
        part += length;
    }
    *end = '\0';
}

const char *lines_file(struct lines *lines, uint64_t number) {
    if (number >= lines->files.count)
        return "";
    struct lines_path *file = &lines->files.items[number];
    char path[TEXT_SIZE];
    if (file->whole || !unit_text(lines->unit, file->name, path))
        return file->whole ? file->whole : "";
    // Directory 0 is the compilation directory itself.
    struct value compiled_in = lines->unit->root.values[AT_COMP_DIR];
    if (!compiled_in.kind && lines->directories.count)
        compiled_in = lines->directories.items[0].name;
    if (file->directory && file->directory < lines->directories.count)
        put_under(lines->unit, lines->directories.items[file->directory].name, path);
    put_under(lines->unit, compiled_in, path);
    clean(path);
    return file->whole = intern_keep(&lines->format.reader->work->texts, path);
}

static void set_line(struct lines *lines, struct target *target, const struct row *row) {
    if (!target->frames) {
        if (!(target->frames = WORK_NEW(lines->format.reader->work, struct target_frame, 1)))
            return;
        *target->frames = (struct target_frame){.name = "", .file = ""};
    }
    if (!*target->frames->file) {
        target->frames->file = lines_file(lines, row->file);
        target->frames->line = (uint32_t)row->line;
    }
}

// A row holds until the next one, so the targets before this row's address get the previous row's
// line.
static void emit(struct lines *lines, struct machine *machine, const struct targets *targets) {
    uint64_t address = machine->row.address;
    if (!machine->has_previous) {
        machine->is_discarded |= address < lines->format.reader->first_code;
        machine->next = targets_from(targets, address);
    }
    for (; !machine->is_discarded && machine->next < targets->count &&
           targets->items[machine->next].address < address && work_step(lines->format.reader->work);
         machine->next++)
        set_line(lines, &targets->items[machine->next], &machine->previous);
    machine->previous = machine->row;
    machine->has_previous = true;
}

static const struct machine fresh = {.row = {.file = 1, .line = 1}};

static void run_extended(struct lines *lines, struct machine *machine,
                         const struct targets *targets) {
    struct cursor operation = cursor_take(&lines->program, cursor_unsigned(&lines->program));
    unsigned code = cursor_byte(&operation);
    if (code == END_SEQUENCE) {
        emit(lines, machine, targets);
        *machine = fresh;
    } else if (code == SET_ADDRESS) {
        machine->row.address = cursor_number(&operation, sizeof(uint64_t));
        machine->is_discarded = machine->row.address < lines->format.reader->first_code ||
                                machine->row.address == UINT64_MAX;
        machine->has_previous &= machine->row.address >= machine->previous.address;
    }
}

static void run_standard(struct lines *lines, struct row *row, unsigned code) {
    struct cursor *program = &lines->program;
    switch (code) {
    case ADVANCE_PC:
        row->address += cursor_unsigned(program) * lines->instruction_size;
        break;
    case ADVANCE_LINE:
        row->line += cursor_signed(program);
        break;
    case SET_FILE:
        row->file = cursor_unsigned(program);
        break;
    case CONST_ADD_PC:
        row->address += (uint64_t)(UINT8_MAX - lines->first_special) / lines->line_range *
                        lines->instruction_size;
        break;
    case FIXED_ADVANCE_PC:
        row->address += cursor_number(program, 2);
        break;
    default:
        for (unsigned i = 0; i < lines->argument_counts[code]; i++)
            cursor_unsigned(program);
    }
}

void lines_find(struct lines *lines, const struct targets *targets) {
    struct machine machine = fresh;
    while (cursor_has_more(&lines->program) && work_step(lines->format.reader->work)) {
        unsigned code = cursor_byte(&lines->program);
        if (code == EXTENDED) {
            run_extended(lines, &machine, targets);
        } else if (code >= lines->first_special) {
            code -= lines->first_special;
            machine.row.address += (uint64_t)code / lines->line_range * lines->instruction_size;
            machine.row.line += (uint64_t)lines->line_base + code % lines->line_range;
            emit(lines, &machine, targets);
        } else if (code == COPY) {
            emit(lines, &machine, targets);
        } else {
            run_standard(lines, &machine.row, code);
        }
    }
    lines->format.reader->is_damaged |= lines->program.failed;
}
