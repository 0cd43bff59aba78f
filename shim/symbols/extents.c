#include "shim/symbols/extents.h"

#include <string.h>

// The start of .eh_frame_hdr as every linker writes it: version 1, a 4-byte pointer to .eh_frame,
// a 4-byte count, and rows of 4-byte offsets from the header.
static const uint8_t usual_encodings[] = {0x01, 0x1b, 0x03, 0x3b};

struct header {
    uint8_t encodings[sizeof usual_encodings];
    int32_t frames;
    uint32_t count;
};

struct row {
    int32_t code, entry;
};

struct entry {
    uint32_t length, common_part;
    int32_t code; // from this field
    uint32_t code_size;
};

static bool read_at(struct image *image, uint64_t address, void *bytes, size_t size) {
    struct cursor cursor = image_at(image, address);
    return cursor_read(&cursor, bytes, size);
}

static void find_extent(struct image *image, uint64_t index, uint32_t count,
                        struct target *target) {
    uint64_t address = target->address;
    struct row row, last = {0};
    for (uint64_t low = 0, high = count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (!read_at(image, index + sizeof(struct header) + middle * sizeof row, &row, sizeof row))
            return;
        if (index + row.code <= address) {
            last = row;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    // An entry in any other encoding would not agree with its row.
    struct entry entry;
    uint64_t start = index + last.code, entry_address = index + last.entry;
    if (!last.entry || !read_at(image, entry_address, &entry, sizeof entry) ||
        entry_address + offsetof(struct entry, code) + entry.code != start)
        return;
    if (address - start < entry.code_size)
        target->unwind_start = start;
    else
        target->floor = start + entry.code_size;
}

void extents_find(struct image *image, const struct targets *targets) {
    const Elf64_Phdr *index = image_find_segment(image, PT_GNU_EH_FRAME);
    struct header header;
    if (!index || !read_at(image, index->p_vaddr, &header, sizeof header) ||
        memcmp(header.encodings, usual_encodings, sizeof usual_encodings) != 0)
        return;
    for (size_t i = 0; i < targets->count && work_step(image->work); i++)
        find_extent(image, index->p_vaddr, header.count, &targets->items[i]);
}
