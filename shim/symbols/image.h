// An ELF object, in a file or as it is loaded. Addresses here are those of the file's own tables.
#pragma once

#include "shim/symbols/cursor.h"

#include <elf.h>
#include <sys/stat.h>

// Zero is a closed image, in which nothing is found. It must not move while open.
struct image {
    bool is_open;
    struct work *work;
    const struct module *module; // if it is read from memory
    const uint8_t *bytes;        // if it is a copy of a file
    struct descriptor file;
    struct stat status;

    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    struct section *segment_contents;
    size_t segment_count;
    Elf64_Shdr *sections;
    size_t section_count;
    struct section section_names, nothing;
    bool has_unknown_compression; // in a section that was asked for
};

// Each is false, and leaves the image closed, if there is no whole 64-bit ELF object there.
SERVER_ONLY bool image_open_file(struct image *image, struct work *work, const char *path);
SERVER_ONLY bool image_open_loaded(struct image *image, struct work *work,
                                   const struct module *module);

SERVER_ONLY bool image_open_again(struct image *image, struct work *work, struct descriptor *file);
SERVER_ONLY bool image_open_bytes(struct image *image, struct work *work, const void *bytes,
                                  size_t size);

SERVER_ONLY void image_close(struct image *image);

// Each gives the first such, or NULL.
SERVER_ONLY const Elf64_Phdr *image_find_segment(const struct image *image, uint32_t type);
SERVER_ONLY const Elf64_Shdr *image_find_section(struct image *image, const char *name);

// Empty if `header` is NULL, or its contents are not in the file.
SERVER_ONLY struct section image_section(struct image *image, const Elf64_Shdr *header,
                                         enum section_access access);

// From `address` to the end of its segment.
SERVER_ONLY struct cursor image_at(struct image *image, uint64_t address);

// The value of an entry in the dynamic section, or 0.
SERVER_ONLY uint64_t image_dynamic_value(struct image *image, int64_t tag);

// As image_at, for the address that such an entry holds.
SERVER_ONLY struct cursor image_dynamic_table(struct image *image, int64_t tag);

// Returns the id's size, or 0 if there is none. An id that is too long is cut.
SERVER_ONLY size_t image_read_build_id(struct image *image, uint8_t id[MODULE_BUILD_ID_MAX]);
SERVER_ONLY bool image_has_build_id(struct image *image, const uint8_t *id, size_t size);
