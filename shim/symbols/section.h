// A run of bytes in a file, a compressed file, a loaded module or our memory, read a block at a
// time.
//
// Only a few blocks are held, so memory does not depend on the section's size. Nothing is mapped,
// so a file that shrinks or a library that goes is a failed read and not a fault.
#pragma once

#include "shim/base/io/descriptor.h"
#include "shim/process/modules.h"
#include "shim/symbols/work.h"

#define SECTION_BLOCK (8 * KIB)

// How many blocks to hold, by the way in which the section is read.
enum section_access { SECTION_IN_ORDER = 32, SECTION_AT_RANDOM = 256 };

// Zero is an empty section.
struct section {
    struct work *work;
    const uint8_t *bytes;        // or NULL, for:
    struct descriptor *file;     // or NULL, for:
    const struct module *module; // whose loaded image is read
    uint64_t origin;             // an offset in those bytes or that file, or a loaded address
    uint64_t size;
    uint64_t compressed_size; // 0 if it is stored plainly
    bool is_zstd;
    enum section_access access;

    // The block that was last asked for.
    const uint8_t *window;
    uint64_t window_start, window_size;

    struct section_slot *slots;
    struct decompressor *decompressor;
    uint64_t furthest; // the start of the last block that has been decompressed
    bool has_gone_back;
};

// Moves the window over `offset`. False if that is outside the section or can't be read.
SERVER_ONLY bool section_show(struct section *section, uint64_t offset);

// Copies bytes as they are stored, even if compressed. The caller checks that they are in bounds.
SERVER_ONLY bool section_read_stored(const struct section *section, uint64_t start, void *bytes,
                                     size_t size);

// Makes `section` read what `other` does, in the memory that it already has. Each use of one
// section must be for the same kind of access.
SERVER_ONLY void section_replace(struct section *section, struct section other);
