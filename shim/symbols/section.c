#include "shim/symbols/section.h"

#include "shim/base/io/file.h"
#include "shim/symbols/decompressor.h"

#include <string.h>

// An uncompressed block can be had again for one read, so few are worth caching.
enum { MAX_PLAIN_SLOTS = 64 };

struct section_slot {
    uint8_t *bytes;
    uint64_t end; // of the block that it holds, or 0
};

static size_t count_slots(const struct section *section) {
    size_t count = section->access == SECTION_IN_ORDER ? SECTION_IN_ORDER
                   : section->compressed_size          ? work_limit(SECTION_AT_RANDOM)
                                                       : MAX_PLAIN_SLOTS;
    return count >> section->work->halvings;
}

static struct section_slot *slot_of(const struct section *section, uint64_t start) {
    return &section->slots[start / SECTION_BLOCK % count_slots(section)];
}

static size_t block_size(const struct section *section, uint64_t start) {
    return section->size - start < SECTION_BLOCK ? section->size - start : SECTION_BLOCK;
}

bool section_read_stored(const struct section *section, uint64_t start, void *bytes, size_t size) {
    if (section->bytes)
        return memcpy(bytes, section->bytes + section->origin + start, size);
    if (section->file ? file_read_at(section->file, bytes, size, section->origin + start)
                      : modules_read(section->module, section->origin + start, bytes, size))
        return true;
    section->work->is_disturbed = true;
    return false;
}

static bool fill(struct section *section, uint64_t start, struct section_slot *slot) {
    size_t size = block_size(section, start);
    slot->end = 0;
    if (!work_continues(section->work))
        return false;
    if (!slot->bytes && !(slot->bytes = WORK_NEW(section->work, uint8_t, SECTION_BLOCK)))
        return false;
    if (section->decompressor ? !decompressor_read(section->decompressor, slot->bytes, size)
                              : !section_read_stored(section, start, slot->bytes, size))
        return false;
    slot->end = start + size;
    return true;
}

// Most readers only go forward, and would touch megabytes to keep the blocks that they pass over.
// So those all go through one slot, until a reader has gone back for one.
static bool decompress_up_to(struct section *section, uint64_t start) {
    if (!section->decompressor && !(section->decompressor = decompressor_create(section)))
        return false;
    section->has_gone_back |= start < section->furthest;
    section->furthest = start > section->furthest ? start : section->furthest;
    for (uint64_t next = decompressor_seek(section->decompressor, start); next <= start;
         next += SECTION_BLOCK)
        if (!fill(section, next, slot_of(section, section->has_gone_back ? next : start)))
            return false;
    return true;
}

bool section_show(struct section *section, uint64_t offset) {
    section->window_size = 0;
    if (offset >= section->size || !work_step(section->work))
        return false;
    if (!section->slots &&
        !(section->slots = WORK_NEW(section->work, struct section_slot, count_slots(section))))
        return false;
    uint64_t start = offset - offset % SECTION_BLOCK, size = block_size(section, start);
    struct section_slot *slot = slot_of(section, start);
    if (slot->end != start + size &&
        !(section->compressed_size ? decompress_up_to(section, start) : fill(section, start, slot)))
        return false;
    section->window = slot->bytes;
    section->window_start = start;
    section->window_size = size;
    return true;
}

void section_replace(struct section *section, struct section other) {
    other.slots = section->slots;
    other.window_size = 0;
    other.decompressor = NULL;
    for (size_t i = 0; other.slots && i < count_slots(section); i++)
        other.slots[i].end = 0;
    if (other.work)
        *section = other;
    else
        section->size = section->window_size = 0;
}
