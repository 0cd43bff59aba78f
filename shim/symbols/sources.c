#include "shim/symbols/sources.h"

#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/process/patch.h"
#include "shim/support/path.h"
#include "shim/symbols/mini.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

// Comparing code makes it resident, so of a large program only this many pieces are compared.
enum { COMPARED_PIECES = 64, PIECE = 4096 };

// Where gdb looks for the file that a debuglink names: before and after the program's directory.
static const struct {
    const char *before, *after;
} debuglink_directories[] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_ROOT, "/"}};

static SERVER_STATE const struct sources_finder *finder;

static void format_package_path(char path[PATH_MAX], const uint8_t *id, size_t size) {
    char *end = stpcpy(path, DEBUG_ROOT "/.build-id/");
    for (size_t i = 0; i < size; i++)
        end += snprintf(end, sizeof "00/", "%02x%s", id[i], i == 0 ? "/" : "");
    stpcpy(end, ".debug");
}

bool sources_has_debug_package(const struct module *module) {
    char path[PATH_MAX];
    format_package_path(path, module->build_id, module->build_id_size);
    return module->build_id_size && access(path, F_OK) == 0;
}

static bool keep_if(struct image *image, bool is_right) {
    if (!is_right)
        image_close(image);
    return is_right;
}

static bool open_by_id(struct image *image, struct work *work, const char *path, const uint8_t *id,
                       size_t size) {
    return image_open_file(image, work, path) &&
           keep_if(image, image_has_build_id(image, id, size));
}

static bool open_package(struct image *image, struct work *work, const uint8_t *id, size_t size) {
    char path[PATH_MAX];
    format_package_path(path, id, size);
    return size && open_by_id(image, work, path, id, size);
}

void sources_set_finder(const struct sources_finder *places) {
    finder = places;
}

static bool open_found(struct image *image, struct work *work, const uint8_t *id, size_t size) {
    const char *path = finder ? finder->by_build_id(id, size) : NULL;
    return path && open_by_id(image, work, path, id, size);
}

bool sources_open_next(struct image *image, struct work *work, const char *name, size_t *index) {
    for (const char *path; finder && (path = finder->by_name(path_base_name(name), (*index)++));) {
        image_close(image);
        if (image_open_file(image, work, path))
            return true;
    }
    return false;
}

static bool is_file_first_seen(const struct stat *status, const struct module_file *file) {
    return status->st_dev == file->device && status->st_ino == file->inode &&
           status->st_size == file->size && clock_nanoseconds(status->st_mtim) == file->modified;
}

static bool segment_is_as_loaded(struct image *image, const Elf64_Phdr *segment,
                                 const struct module *module) {
    uint64_t stride = (segment->p_filesz / PIECE / COMPARED_PIECES + 1) * PIECE;
    for (uint64_t at = 0; at < segment->p_filesz; at += stride) {
        uint8_t stored[PIECE], loaded[PIECE];
        size_t size = segment->p_filesz - at < PIECE ? segment->p_filesz - at : PIECE;
        struct cursor cursor = image_at(image, segment->p_vaddr + at);
        if (patch_touches(module->bias + segment->p_vaddr + at, size))
            continue;
        if (!cursor_read(&cursor, stored, size) ||
            !modules_read(module, module->bias + segment->p_vaddr + at, loaded, size) ||
            memcmp(stored, loaded, size) != 0)
            return false;
    }
    return true;
}

static bool code_is_as_loaded(struct image *image, const struct module *module) {
    bool has_code = false;
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        if (!segment_is_as_loaded(image, segment, module))
            return false;
        has_code = true;
    }
    return has_code;
}

static bool is_loaded(const struct module *module) {
    char byte;
    return modules_read(module, module->header, &byte, 1);
}

static const char running[] = "/proc/self/exe";
static SERVER_STATE struct descriptor executable;

void sources_keep_executable(void) {
    if (!executable.open)
        file_open(&executable, running, 0, &(struct stat){0});
}

struct mapped_file {
    uintptr_t address;
    char path[PATH_MAX];
};

static void note_if_mapped(const char *line, void *argument) {
    struct mapped_file *file = argument;
    if (strtoull(line, NULL, 16) == file->address && strchr(line, '/'))
        snprintf(file->path, sizeof file->path, "%s", strchr(line, '/'));
}

// For a module whose path has lost its meaning, by a chroot or a chdir.
static bool open_moved(struct image *image, struct work *work, const struct module *module) {
    struct mapped_file file = {.address = module->header};
    if (!module->is_executable && module->name[0] != '/')
        file_each_line(file_of_thread("maps").path, note_if_mapped, &file);
    return (module->is_executable ? image_open_again(image, work, &executable)
                                  : image_open_file(image, work, file.path)) &&
           keep_if(image, module->build_id_size
                              ? image_has_build_id(image, module->build_id, module->build_id_size)
                              : code_is_as_loaded(image, module));
}

static bool open_program(struct image *image, struct work *work, const struct module *module) {
    const uint8_t *id = module->build_id;
    size_t size = module->build_id_size;
    if (size)
        return open_by_id(image, work, module->path, id, size) ||
               (module->is_executable && open_by_id(image, work, running, id, size));
    if (module->is_executable && image_open_file(image, work, running) &&
        keep_if(image, code_is_as_loaded(image, module)))
        return true;
    return image_open_file(image, work, module->path) &&
           keep_if(image, is_file_first_seen(&image->status, &module->file) &&
                              (code_is_as_loaded(image, module) || !is_loaded(module)));
}

bool sources_has_file(const struct module *module, struct module_file *found) {
    struct work work;
    struct image image;
    work_start(&work, clock_now() + SECOND, 0);
    bool has_file = open_program(&image, &work, module);
    if (has_file && found)
        *found =
            (struct module_file){image.status.st_dev, image.status.st_ino, image.status.st_size,
                                 clock_nanoseconds(image.status.st_mtim)};
    image_close(&image);
    work_end(&work);
    return has_file;
}

static bool cut_to_directory(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

// With symbolic links followed.
static void find_path(struct image *image, char path[PATH_MAX]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/task/%ld/fd/%d", KERNEL(gettid),
             descriptor_number(&image->file));
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
}

static bool find_directory(struct image *image, char directory[PATH_MAX]) {
    find_path(image, directory);
    return cut_to_directory(directory);
}

static bool has_checksum(struct image *image, uint32_t expected) {
    Elf64_Shdr whole = {.sh_size = (uint64_t)image->status.st_size};
    struct section file = image_section(image, &whole, SECTION_IN_ORDER);
    uLong checksum = 0;
    uint64_t at = 0;
    for (; section_show(&file, at); at += file.window_size)
        checksum = crc32(checksum, file.window, (unsigned)file.window_size);
    return at == file.size && checksum == expected;
}

static bool open_linked_in(struct image *image, struct work *work, const struct module *module,
                           const char *directory, const char *name, uint32_t checksum) {
    for (size_t i = 0; i < COUNT_OF(debuglink_directories); i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s%s%s%s", debuglink_directories[i].before, directory,
                     debuglink_directories[i].after, name) >= (int)sizeof path ||
            strcmp(path, module->path) == 0 || !image_open_file(image, work, path))
            continue;
        if (keep_if(image, module->build_id_size
                               ? image_has_build_id(image, module->build_id, module->build_id_size)
                               : has_checksum(image, checksum)))
            return true;
    }
    return false;
}

static bool open_linked(struct sources *sources, struct work *work, const struct module *module) {
    struct image *program = &sources->program;
    struct section link =
        image_section(program, image_find_section(program, ".gnu_debuglink"), SECTION_IN_ORDER);
    struct cursor cursor = cursor_at(&link, 0);
    char name[NAME_MAX + 1], directory[PATH_MAX];
    if (!cursor_text(&cursor, name, sizeof name))
        return false;
    cursor_skip(&cursor, -cursor.at % sizeof(uint32_t));
    uint32_t checksum = (uint32_t)cursor_number(&cursor, sizeof checksum);
    if (find_directory(program, directory) &&
        open_linked_in(&sources->separate, work, module, directory, name, checksum))
        return true;
    snprintf(directory, sizeof directory, "%s", module->path);
    return cut_to_directory(directory) &&
           open_linked_in(&sources->separate, work, module, directory, name, checksum);
}

static bool open_shared(struct sources *sources, struct work *work, const Elf64_Shdr *header) {
    struct section link = image_section(sources->debug, header, SECTION_IN_ORDER);
    struct cursor cursor = cursor_at(&link, 0);
    char name[PATH_MAX], directory[PATH_MAX] = "", path[2 * PATH_MAX];
    uint8_t id[MODULE_BUILD_ID_MAX];
    cursor_text(&cursor, name, sizeof name);
    size_t size = cursor.end - cursor.at;
    if (size == 0 || size > sizeof id || !cursor_read(&cursor, id, size))
        return false;
    if (name[0] != '/')
        find_directory(sources->debug, directory);
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return open_by_id(&sources->shared, work, path, id, size) ||
           open_package(&sources->shared, work, id, size) ||
           open_found(&sources->shared, work, id, size);
}

bool sources_open_named(struct image *image, struct image *referrer, const char *directory,
                        const char *name) {
    char beside[PATH_MAX], path[2 * PATH_MAX];
    find_directory(referrer, beside);
    snprintf(path, sizeof path, "%s/%s", *name == '/' ? "" : directory ? directory : beside, name);
    if (image_open_file(image, referrer->work, path))
        return true;
    snprintf(path, sizeof path, "%s/%s", beside, path_base_name(name));
    return image_open_file(image, referrer->work, path);
}

bool sources_open_split_package(struct image *image, struct image *referrer) {
    char path[PATH_MAX + sizeof ".dwp"];
    find_path(referrer, path);
    memcpy(path + strlen(path), ".dwp", sizeof ".dwp");
    return image_open_file(image, referrer->work, path);
}

// DWARF 5's form of the link. Both files have this section, with the same checksum.
struct supplement {
    char name[PATH_MAX];
    uint8_t checksum[MODULE_BUILD_ID_MAX];
    size_t size;
};

static bool read_supplement(struct image *image, struct supplement *link) {
    struct section section =
        image_section(image, image_find_section(image, ".debug_sup"), SECTION_IN_ORDER);
    struct cursor cursor = cursor_at(&section, 3); // past its version and role
    cursor_text(&cursor, link->name, sizeof link->name);
    link->size = cursor_unsigned(&cursor);
    return link->size <= sizeof link->checksum && cursor_read(&cursor, link->checksum, link->size);
}

static bool keep_if_supplement(struct image *image, const struct supplement *wanted) {
    struct supplement found;
    return keep_if(image, read_supplement(image, &found) && found.size == wanted->size &&
                              memcmp(found.checksum, wanted->checksum, found.size) == 0);
}

static bool open_supplement(struct sources *sources, struct work *work) {
    struct supplement wanted;
    if (!read_supplement(sources->debug, &wanted))
        return false;
    bool is_open = sources_open_named(&sources->shared, sources->debug, NULL, wanted.name) &&
                   keep_if_supplement(&sources->shared, &wanted);
    for (size_t i = 0; !is_open && sources_open_next(&sources->shared, work, wanted.name, &i);)
        is_open = keep_if_supplement(&sources->shared, &wanted);
    return is_open;
}

void sources_open(struct sources *sources, struct work *work, const struct module *module) {
    *sources = (struct sources){.debug = &sources->program};
    sources->lacks_file = !module->is_vdso && !open_program(&sources->program, work, module) &&
                          !open_moved(&sources->program, work, module);
    if (!sources->program.is_open)
        image_open_loaded(&sources->program, work, module);
    if (!image_find_section(&sources->program, ".debug_info") &&
        (open_package(&sources->separate, work, module->build_id, module->build_id_size) ||
         open_linked(sources, work, module) ||
         open_found(&sources->separate, work, module->build_id, module->build_id_size)))
        sources->debug = &sources->separate;
    else if (!image_find_section(&sources->program, ".symtab"))
        mini_open(&sources->mini, &sources->program);
    // Stripping leaves a link behind.
    if (!image_find_section(sources->debug, ".debug_info"))
        return;
    const Elf64_Shdr *link = image_find_section(sources->debug, ".gnu_debugaltlink");
    sources->lacks_shared =
        link ? !open_shared(sources, work, link)
             : image_find_section(sources->debug, ".debug_sup") && !open_supplement(sources, work);
}

void sources_close(struct sources *sources) {
    image_close(&sources->program);
    image_close(&sources->separate);
    image_close(&sources->shared);
    image_close(&sources->mini);
}
