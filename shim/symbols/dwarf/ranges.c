#include "shim/symbols/dwarf/ranges.h"

enum {
    END_OF_LIST,
    BASE_ADDRESSX,
    STARTX_ENDX,
    STARTX_LENGTH,
    OFFSET_PAIR,
    BASE_ADDRESS,
    START_END,
    START_LENGTH
};

// The base of a list whose code was discarded.
#define DISCARDED UINT64_MAX

struct ranges ranges_of(const struct unit *unit, const struct unit_entry *entry) {
    struct ranges ranges = {.unit = unit};
    struct value list = entry->values[AT_RANGES], high = entry->values[AT_HIGH_PC];
    if (list.kind) {
        if (list.kind == VALUE_LIST_INDEX)
            list.number = unit->root.values[AT_RNGLISTS_BASE].number +
                          unit_indexed(unit, DEBUG_RNGLISTS, AT_RNGLISTS_BASE, list.number);
        enum reader_section section = unit->format.version < 5 ? DEBUG_RANGES : DEBUG_RNGLISTS;
        ranges.list =
            cursor_at(&unit->format.file->sections[section], unit->ranges_base + list.number);
        ranges.base = unit_address(unit, unit->root.values[AT_LOW_PC]);
    } else if (high.kind) {
        ranges.has_single = true;
        ranges.start = unit_address(unit, entry->values[AT_LOW_PC]);
        ranges.end = unit_address(unit, high) + (high.kind == VALUE_NUMBER ? ranges.start : 0);
    }
    return ranges;
}

static uint64_t read_address(struct ranges *ranges, bool is_indexed) {
    return is_indexed ? unit_indexed(ranges->unit, DEBUG_ADDR, AT_ADDR_BASE,
                                     cursor_unsigned(&ranges->list))
                      : cursor_number(&ranges->list, sizeof(uint64_t));
}

static void set_from_base(struct ranges *ranges, uint64_t start, uint64_t end) {
    if (ranges->base != DISCARDED) {
        ranges->start = ranges->base + start;
        ranges->end = ranges->base + end;
    }
}

// Each of these two reads one item, which need not be a range. False at the list's end.
static bool read_old_item(struct ranges *ranges) {
    uint64_t start = read_address(ranges, false), end = read_address(ranges, false);
    if (start == UINT64_MAX)
        ranges->base = end == 1 ? DISCARDED : end;
    else
        set_from_base(ranges, start, end);
    return start || end;
}

static bool read_item(struct ranges *ranges) {
    unsigned kind = cursor_byte(&ranges->list);
    switch (kind) {
    case BASE_ADDRESSX:
    case BASE_ADDRESS:
        ranges->base = read_address(ranges, kind == BASE_ADDRESSX);
        if (ranges->base < ranges->unit->format.reader->first_code)
            ranges->base = DISCARDED;
        return true;
    case STARTX_ENDX:
    case START_END:
        ranges->start = read_address(ranges, kind == STARTX_ENDX);
        ranges->end = read_address(ranges, kind == STARTX_ENDX);
        return true;
    case STARTX_LENGTH:
    case START_LENGTH:
        ranges->start = read_address(ranges, kind == STARTX_LENGTH);
        ranges->end = ranges->start + cursor_unsigned(&ranges->list);
        return true;
    case OFFSET_PAIR: {
        uint64_t start = cursor_unsigned(&ranges->list);
        set_from_base(ranges, start, cursor_unsigned(&ranges->list));
        return true;
    }
    case END_OF_LIST:
        return false;
    default:
        cursor_fail(&ranges->list);
        return false;
    }
}

bool ranges_next(struct ranges *ranges) {
    struct reader *reader = ranges->unit->format.reader;
    if (ranges->has_single) {
        ranges->has_single = false;
        return ranges->start >= reader->first_code;
    }
    while (ranges->list.section && work_step(reader->work)) {
        ranges->start = ranges->end = 0;
        if (!(ranges->unit->format.version < 5 ? read_old_item(ranges) : read_item(ranges)))
            break;
        if (ranges->start >= reader->first_code && !ranges->list.failed)
            return true;
    }
    reader->is_damaged |= ranges->list.failed;
    return false;
}
