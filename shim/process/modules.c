#include "shim/process/modules.h"

#include "shim/base/pool.h"
#include "shim/base/probe.h"
#include "shim/base/task.h"
#include "shim/process/gate.h"
#include "shim/process/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

// How long the server waits out a host that keeps calling dlclose.
#define UNLOAD_PATIENCE (200 * MILLISECOND)
#define UNLOAD_RETRY (200 * MICROSECOND)

static SPARSE _Atomic(const struct module *) modules[MODULE_MOST + 1];
// loader_unloads, when each was last seen in place.
static SPARSE _Atomic uint64_t confirmed_at[MODULE_MOST + 1];
static _Atomic unsigned last_id;
static _Atomic uint64_t dropped;
static struct pool memory = {.limit = 16 * MIB};

static void read_build_id(struct probe *probe, const ElfW(Phdr) * segment, struct module *module) {
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    uintptr_t place = module->bias + segment->p_vaddr, end = place + segment->p_memsz;
    struct {
        ElfW(Nhdr) header;
        char name[sizeof "GNU"];
    } note;
    while (place + sizeof note <= end && probe_read(probe, place, &note, sizeof note)) {
        uintptr_t body =
            (place + sizeof note.header + note.header.n_namesz + alignment - 1) & -alignment;
        size_t size = note.header.n_descsz;
        if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.name, "GNU", sizeof "GNU") == 0 &&
            size <= MODULE_BUILD_ID_MOST && probe_read(probe, body, module->build_id, size)) {
            module->build_id_size = size;
            module->build_id_place = body;
        }
        place = (body + size + alignment - 1) & -alignment;
    }
}

static void read_segment(struct probe *probe, const ElfW(Phdr) * segment, struct module *module) {
    uintptr_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
    if (segment->p_type == PT_NOTE)
        read_build_id(probe, segment, module);
    if (segment->p_type == PT_GNU_EH_FRAME)
        module->unwind_index = start;
    if (segment->p_type != PT_LOAD)
        return;
    module->end = end;
    if (segment->p_flags & PF_X) {
        size_t page = pages_size();
        if (!module->code_start) {
            module->code_start = start & -page;
            module->code_offset = segment->p_offset & -page;
        }
        module->code_limit = (end + page - 1) & -page;
    }
}

// getauxval sets errno where there is no vDSO, and this may be a signal handler.
static uintptr_t vdso_header(void) {
    int host_errno = errno;
    uintptr_t header = getauxval(AT_SYSINFO_EHDR);
    errno = host_errno;
    return header;
}

static bool read_headers(const struct loader_object *object, struct module *module) {
    *module = (struct module){
        .header = object->header,
        .bias = object->bias,
        .is_executable = object->is_executable,
        .is_vdso = object->header == vdso_header(),
        .is_permanent = loader_is_permanent(object),
    };
    struct probe probe = {0};
    ElfW(Ehdr) header;
    if (!probe_read(&probe, object->header, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (!probe_read(&probe, object->header + header.e_phoff + i * sizeof segment, &segment,
                        sizeof segment))
            return false;
        read_segment(&probe, &segment, module);
    }
    return true;
}

static struct module_file identify_file(const char *path) {
    struct stat status = {0};
    KERNEL(newfstatat, AT_FDCWD, path, &status, 0);
    return (struct module_file){status.st_dev, status.st_ino, status.st_size,
                                clock_nanoseconds(status.st_mtim)};
}

// One program may have several names in its directory, as redis-server is redis-check-rdb. The one
// that it was started by is the one that people know.
static void prefer_name(char *path, const char *started) {
    const char *slash = strrchr(started, '/'), *name = slash ? slash + 1 : started;
    size_t length = strlen(path), directory = (size_t)(strrchr(path, '/') - path) + 1;
    char *other = path + length + 1;
    if (strcmp(path + directory, name) == 0 || length + directory + strlen(name) + 2 > PATH_MAX)
        return;
    memcpy(other, path, directory);
    memcpy(other + directory, name, strlen(name) + 1);
    struct module_file file = identify_file(path), other_file = identify_file(other);
    if (file.inode != 0 && file.inode == other_file.inode && file.device == other_file.device)
        memmove(path, other, strlen(other) + 1);
}

static const char *find_executable(char path[PATH_MAX]) {
    static const char deleted[] = " (deleted)";
    const char *started = (const char *)getauxval(AT_EXECFN);
    long length = KERNEL(readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
    // Run as `ld.so PROGRAM`, the kernel's executable is the loader.
    if (length <= 0 || path[0] != '/' || !getauxval(AT_BASE))
        return pool_copy_text(&memory, started ? started : "");
    long cut = length - (long)sizeof deleted + 1;
    if (cut > 0 && strcmp(path + cut, deleted) == 0)
        path[cut] = '\0';
    else if (started)
        prefer_name(path, started);
    return path;
}

static const char *find_path(const struct module *module) {
    if (module->is_vdso)
        return "[vdso]";
    if (!module->is_executable && module->name[0] == '/')
        return module->name;
    // A buffer this large does not belong on a stack that may be small.
    size_t name_size = strlen(module->name) + 1;
    char *path = pool_take(&memory, PATH_MAX + name_size);
    if (!path)
        return NULL;
    if (module->is_executable)
        return find_executable(path);
    long length = KERNEL(getcwd, path, PATH_MAX - 1);
    if (length <= 0)
        return module->name;
    size_t skipped = strncmp(module->name, "./", 2) == 0 ? 2 : 0;
    path[length - 1] = '/';
    memcpy(path + length, module->name + skipped, name_size - skipped);
    return path;
}

static const struct module *add(const struct module *found, const char *name) {
    struct module *module = last_id < MODULE_MOST ? pool_take(&memory, sizeof *module) : NULL;
    if (module) {
        *module = *found;
        module->name = pool_copy_text(&memory, name);
        module->path = module->name ? find_path(module) : NULL;
    }
    if (!module || !module->path || (module->id = ++last_id) > MODULE_MOST) {
        dropped++;
        return NULL;
    }
    module->serial = module->id;
    if (module->build_id_size == 0) {
        confirmed_at[module->id] = loader_unloads();
        module->file = identify_file(module->path);
    }
    modules[module->id] = module;
    return module;
}

// True if what the loader has at `module`'s place is `module`. Without a build id, only the file
// can tell a rebuilt library from the one that was there before.
static bool is_same(const struct module *module, const struct loader_object *object) {
    if (module->header != object->header)
        return false;
    if (module->is_permanent && loader_is_permanent(object))
        return true;
    if (strcmp(module->name, object->name) != 0)
        return false;
    struct probe probe = {0};
    if (module->build_id_size == 0) {
        uint64_t unloads = loader_unloads();
        if (unloads != confirmed_at[module->id]) {
            struct module_file now = identify_file(module->path);
            if (now.inode != module->file.inode || now.modified != module->file.modified)
                return false;
            confirmed_at[module->id] = unloads;
        }
        return true;
    }
    // The page that holds the header is certainly there, and nearly always holds the build id.
    return ((module->build_id_place ^ module->header) + module->build_id_size <= 4 * KIB ||
            probe_is_readable(&probe, module->build_id_place, module->build_id_size)) &&
           memcmp((const void *)module->build_id_place, module->build_id, module->build_id_size) ==
               0;
}

const struct module *modules_find(uintptr_t address) {
    struct loader_object object;
    struct probe probe = {0};
    if (!loader_find(address, &object) || !probe_is_readable(&probe, object.header, 1))
        return NULL;
    for (unsigned id = last_id < MODULE_MOST ? last_id : MODULE_MOST; id > 0; id--) {
        const struct module *module = modules[id];
        if (module && is_same(module, &object))
            return address < module->end ? module : NULL;
    }
    struct module found;
    return read_headers(&object, &found) && address < found.end ? add(&found, object.name) : NULL;
}

const struct module *modules_get(unsigned id) {
    return modules[id];
}

bool modules_is_loaded(const struct module *module) {
    struct loader_object object;
    return loader_find(module->code_start, &object) && is_same(module, &object);
}

static bool hold_modules(struct local_outside *outside) {
    int64_t deadline = clock_now() + UNLOAD_PATIENCE;
    while (!gate_enter(GATE_UNLOAD, outside)) {
        if (clock_now() > deadline || !task_current())
            return false;
        task_pause(clock_now() + UNLOAD_RETRY);
    }
    return true;
}

const struct module *modules_look_up(uintptr_t address) {
    struct local_outside outside;
    if (!hold_modules(&outside))
        return NULL;
    const struct module *module = modules_find(address);
    gate_leave(GATE_UNLOAD, outside);
    return module;
}

const struct module *modules_executable(void) {
    return modules_find(loader_executable_header());
}

bool modules_read(const struct module *module, uintptr_t address, void *bytes, size_t size) {
    if (address < module->header || address > module->end || size > module->end - address)
        return false;
    struct probe probe = {0};
    struct local_outside outside;
    if (module->is_executable || module->is_vdso)
        return probe_read(&probe, address, bytes, size);
    if (!hold_modules(&outside))
        return false;
    bool read = modules_is_loaded(module) && probe_read(&probe, address, bytes, size);
    gate_leave(GATE_UNLOAD, outside);
    return read;
}

uint64_t modules_dropped(void) {
    return dropped;
}
