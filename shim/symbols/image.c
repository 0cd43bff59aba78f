#include "shim/symbols/image.h"

#include "shim/base/arch.h"
#include "shim/base/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

// Far more than any linker writes.
enum { MAX_SEGMENTS = 256, MAX_SECTIONS = 8192 };

// Newer than the oldest headers that we build with.
enum { COMPRESSED_BY_ZSTD = 2 };

static bool is_in_file(const struct image *image, uint64_t offset, uint64_t size) {
    uint64_t file_size = (uint64_t)image->status.st_size;
    return offset <= file_size && size <= file_size - offset;
}

static struct section file_range(struct image *image, uint64_t offset, uint64_t size,
                                 enum section_access access) {
    return (struct section){.work = image->work,
                            .bytes = image->bytes,
                            .file = &image->file,
                            .origin = offset,
                            .size = is_in_file(image, offset, size) ? size : 0,
                            .access = access};
}

static bool read_header(struct image *image, uint64_t offset, void *bytes, size_t size) {
    if (image->module)
        return modules_read(image->module, image->module->header + offset, bytes, size);
    struct section range = file_range(image, offset, size, SECTION_IN_ORDER);
    return is_in_file(image, offset, size) && section_read_stored(&range, 0, bytes, size);
}

static void *read_table(struct image *image, uint64_t offset, size_t count, size_t item_size) {
    void *table = allocator_array(&image->work->allocator, count, item_size);
    return table && read_header(image, offset, table, count * item_size) ? table : NULL;
}

static bool read_segments(struct image *image) {
    const Elf64_Ehdr *header = &image->header;
    if (!read_header(image, 0, &image->header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_phnum > MAX_SEGMENTS)
        return false;
    image->segments = read_table(image, header->e_phoff, header->e_phnum, sizeof(Elf64_Phdr));
    image->segment_contents = WORK_NEW(image->work, struct section, header->e_phnum);
    if (!image->segments || !image->segment_contents)
        return false;
    image->segment_count = header->e_phnum;
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        image->segment_contents[i] =
            image->module
                ? (struct section){.work = image->work,
                                   .module = image->module,
                                   .origin = image->module->bias + segment->p_vaddr,
                                   .size = segment->p_filesz,
                                   .access = SECTION_AT_RANDOM}
                : file_range(image, segment->p_offset, segment->p_filesz, SECTION_AT_RANDOM);
    }
    return true;
}

static void read_sections(struct image *image) {
    const Elf64_Ehdr *header = &image->header;
    if (header->e_shnum > MAX_SECTIONS || header->e_shstrndx >= header->e_shnum)
        return;
    image->sections = read_table(image, header->e_shoff, header->e_shnum, sizeof(Elf64_Shdr));
    if (!image->sections)
        return;
    image->section_count = header->e_shnum;
    image->section_names =
        image_section(image, &image->sections[header->e_shstrndx], SECTION_IN_ORDER);
}

static bool read_whole(struct image *image) {
    // Section headers come last, so a file that was cut short has lost them.
    image->is_open = read_segments(image) && is_in_file(image, image->header.e_shoff,
                                                        image->header.e_shnum * sizeof(Elf64_Shdr));
    if (image->is_open)
        read_sections(image);
    else
        image_close(image);
    return image->is_open;
}

bool image_open_file(struct image *image, struct work *work, const char *path) {
    *image = (struct image){.work = work};
    if (!file_open(&image->file, path, 0, &image->status)) {
        work->is_disturbed |= errno == EMFILE || errno == ENFILE || errno == ENOMEM;
        return false;
    }
    return read_whole(image);
}

bool image_open_again(struct image *image, struct work *work, struct descriptor *file) {
    *image = (struct image){.work = work};
    int number = descriptor_number(file);
    return number >= 0 && fstat(number, &image->status) == 0 &&
           descriptor_adopt(&image->file, (int)KERNEL(fcntl, number, F_DUPFD_CLOEXEC, number)) &&
           read_whole(image);
}

bool image_open_bytes(struct image *image, struct work *work, const void *bytes, size_t size) {
    *image = (struct image){.work = work, .bytes = bytes, .status.st_size = (off_t)size};
    return read_whole(image);
}

bool image_open_loaded(struct image *image, struct work *work, const struct module *module) {
    *image = (struct image){.work = work, .module = module};
    return image->is_open = read_segments(image);
}

void image_close(struct image *image) {
    descriptor_close(&image->file);
    *image = (struct image){0};
}

const Elf64_Phdr *image_find_segment(const struct image *image, uint32_t type) {
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

const Elf64_Shdr *image_find_section(struct image *image, const char *name) {
    for (size_t i = 0; i < image->section_count; i++) {
        struct cursor cursor = cursor_at(&image->section_names, image->sections[i].sh_name);
        const char *rest = name;
        while (cursor_byte(&cursor) == (uint8_t)*rest && !cursor.failed)
            if (!*rest++)
                return image->sections[i].sh_type == SHT_NOBITS ? NULL : &image->sections[i];
    }
    return NULL;
}

struct section image_section(struct image *image, const Elf64_Shdr *header,
                             enum section_access access) {
    if (!header || header->sh_type == SHT_NOBITS)
        return (struct section){0};
    struct section section = file_range(image, header->sh_offset, header->sh_size, access);
    if (!(header->sh_flags & SHF_COMPRESSED))
        return section;
    Elf64_Chdr compression;
    if (section.size <= sizeof compression ||
        !read_header(image, section.origin, &compression, sizeof compression))
        return (struct section){0};
    section.is_zstd = compression.ch_type == COMPRESSED_BY_ZSTD;
    if (image->bytes || (compression.ch_type != ELFCOMPRESS_ZLIB && !section.is_zstd)) {
        image->has_unknown_compression = true;
        return (struct section){0};
    }
    section.origin += sizeof compression;
    section.compressed_size = section.size - sizeof compression;
    section.size = compression.ch_size;
    return section;
}

struct cursor image_at(struct image *image, uint64_t address) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return cursor_at(&image->segment_contents[i], address - segment->p_vaddr);
    }
    return (struct cursor){.section = &image->nothing, .failed = true};
}

uint64_t image_dynamic_value(struct image *image, int64_t tag) {
    const Elf64_Phdr *segment = image_find_segment(image, PT_DYNAMIC);
    if (!segment)
        return 0;
    struct cursor cursor = image_at(image, segment->p_vaddr);
    for (Elf64_Dyn entry; cursor_read(&cursor, &entry, sizeof entry) && entry.d_tag != DT_NULL;)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

struct cursor image_dynamic_table(struct image *image, int64_t tag) {
    uint64_t address = image_dynamic_value(image, tag);
    // glibc relocates these in place, except in the vDSO; musl never does.
    if (image->module && address >= image->module->header)
        address -= image->module->bias;
    return image_at(image, address ? address : UINT64_MAX);
}

static uint64_t padded(uint64_t size) {
    return (size + 3) & ~UINT64_C(3);
}

static size_t read_build_id(struct section *notes, uint8_t id[MODULE_BUILD_ID_MAX]) {
    struct cursor cursor = cursor_at(notes, 0);
    for (Elf64_Nhdr note; cursor_read(&cursor, &note, sizeof note);) {
        struct cursor owner = cursor_take(&cursor, padded(note.n_namesz));
        struct cursor contents = cursor_take(&cursor, padded(note.n_descsz));
        char name[sizeof ELF_NOTE_GNU];
        size_t size = note.n_descsz < MODULE_BUILD_ID_MAX ? note.n_descsz : MODULE_BUILD_ID_MAX;
        if (note.n_type == NT_GNU_BUILD_ID && cursor_read(&owner, name, sizeof name) &&
            memcmp(name, ELF_NOTE_GNU, sizeof name) == 0)
            return cursor_read(&contents, id, size) ? size : 0;
    }
    return 0;
}

// Looks in the section first and then in the segments: a debug file's segments may point nowhere,
// and a program may have lost its section headers.
size_t image_read_build_id(struct image *image, uint8_t id[MODULE_BUILD_ID_MAX]) {
    struct section notes =
        image_section(image, image_find_section(image, ".note.gnu.build-id"), SECTION_IN_ORDER);
    if (notes.size)
        return read_build_id(&notes, id);
    size_t size = 0;
    for (size_t i = 0; !size && i < image->segment_count; i++)
        if (image->segments[i].p_type == PT_NOTE)
            size = read_build_id(&image->segment_contents[i], id);
    return size;
}

bool image_has_build_id(struct image *image, const uint8_t *id, size_t size) {
    uint8_t found[MODULE_BUILD_ID_MAX];
    return size && image_read_build_id(image, found) == size && memcmp(found, id, size) == 0;
}
