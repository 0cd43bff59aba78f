#include "shim/process/modules.h"

#include "shim/base/io/task.h"
#include "shim/base/memory/slots.h"
#include "shim/process/gate.h"
#include "shim/process/high_water.h"
#include "shim/process/loader.h"
#include "shim/process/peek.h"
#include "shim/support/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

// How long the server waits out a host that keeps calling dlclose.
#define UNLOAD_TIMEOUT (200 * MILLISECOND)
#define UNLOAD_RETRY (200 * MICROSECOND)

// An unloaded module is kept, with its rows, until this many later ones have been unloaded too. The
// table also asks to be reclaimed each time that it has grown by as many.
enum { KEPT_UNLOADED = 512 };

enum { RECORD_SIZE = 512 };
#define LONG_TEXT_SIZE (3 * (size_t)PATH_MAX)

struct record {
    struct slot slot;
    _Atomic bool is_used; // it has been found loaded since the server last looked
    bool is_expired;
    _Atomic uint64_t confirmed_at; // loader_unloads, when it was last seen loaded
    uint64_t gone_since;           // 0, or the number of the unloading that the server noticed
    struct module module;
    char *long_text; // pages for a name and a path that don't fit below, or NULL
    char text[];
};

static struct slots records = {.size = RECORD_SIZE, .limit = MODULE_MAX + 1};
static struct high_water mark;
static _Atomic uint64_t last_serial, dropped;
static uint64_t unloadings_noticed;
static bool any_expired;
static SERVER_STATE uint64_t gone[(MODULE_MAX + 1) / 64]; // a bit for each record being freed

static struct record *record_of(unsigned id) {
    return slots_get(&records, id);
}

static void read_build_id(const ElfW(Phdr) * segment, struct module *module) {
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    uintptr_t at = module->bias + segment->p_vaddr, end = at + segment->p_memsz;
    struct {
        ElfW(Nhdr) header;
        char name[sizeof "GNU"];
    } note;
    while (at + sizeof note <= end && peek_copy(at, &note, sizeof note)) {
        uintptr_t body =
            (at + sizeof note.header + note.header.n_namesz + alignment - 1) & -alignment;
        size_t size = note.header.n_descsz;
        if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.name, "GNU", sizeof "GNU") == 0 &&
            size <= MODULE_BUILD_ID_MAX && peek_copy(body, module->build_id, size)) {
            module->build_id_size = size;
            module->build_id_address = body;
        }
        at = (body + size + alignment - 1) & -alignment;
    }
}

static void read_segment(const ElfW(Phdr) * segment, struct module *module) {
    uintptr_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
    if (segment->p_type == PT_NOTE)
        read_build_id(segment, module);
    if (segment->p_type == PT_GNU_EH_FRAME)
        module->unwind_index = start;
    if (segment->p_type == PT_DYNAMIC)
        module->dynamic = start;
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
    ElfW(Ehdr) header;
    if (!peek_copy(object->header, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (!peek_copy(object->header + header.e_phoff + i * sizeof segment, &segment,
                       sizeof segment))
            return false;
        read_segment(&segment, module);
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
    const char *name = path_base_name(started);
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
        return started && strlen(started) < PATH_MAX ? started : "";
    long cut = length - (long)sizeof deleted + 1;
    if (cut > 0 && strcmp(path + cut, deleted) == 0)
        path[cut] = '\0';
    else if (started)
        prefer_name(path, started);
    return path;
}

// `buffer` has space for two paths.
static const char *find_path(const struct module *module, const char *name, char *buffer) {
    if (module->is_executable)
        return find_executable(buffer);
    long length = KERNEL(getcwd, buffer, PATH_MAX - 1);
    if (length <= 0)
        return name;
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    buffer[length - 1] = '/';
    memcpy(buffer + length, name, strlen(name) + 1);
    return buffer;
}

// Sets the module's name and path. False if there is no memory, or the name can't be read.
static bool keep_texts(struct record *record, uintptr_t loaders_name) {
    struct module *module = &record->module;
    size_t name_size = peek_string_size(loaders_name, PATH_MAX);
    size_t capacity = RECORD_SIZE - offsetof(struct record, text);
    bool needs_path =
        !module->is_vdso && (module->is_executable || !peek_equals(loaders_name, "/", 1));
    // A buffer this large does not belong on a stack that may be small.
    char *pages = NULL;
    if (!name_size || ((needs_path || name_size > capacity) &&
                       !(pages = pages_map(LONG_TEXT_SIZE, PAGES_INHERITED))))
        return false;
    char *name = pages ? pages : record->text;
    bool is_read = peek_copy(loaders_name, name, name_size - 1);
    name[name_size - 1] = '\0';
    const char *path = needs_path ? find_path(module, name, pages + name_size) : "";
    size_t path_size = needs_path ? strlen(path) + 1 : 0;
    char *text = name_size + path_size <= capacity || !pages ? record->text : pages;
    module->name = memmove(text, name, name_size);
    module->path = needs_path        ? memmove(text + name_size, path, path_size)
                   : module->is_vdso ? "[vdso]"
                                     : module->name;
    if (text == pages && is_read)
        record->long_text = pages;
    else if (pages)
        pages_unmap(pages, LONG_TEXT_SIZE);
    return is_read;
}

static const struct module *add(const struct module *found, uintptr_t name) {
    unsigned id = slots_take(&records);
    struct record *record = id ? record_of(id) : NULL;
    if (record)
        record->module = *found;
    if (!record || !keep_texts(record, name)) {
        if (record)
            slots_free(&records, id);
        dropped++;
        return NULL;
    }
    struct module *module = &record->module;
    module->id = id;
    module->serial = ++last_serial;
    if (module->build_id_size == 0) {
        record->confirmed_at = loader_unloads();
        module->file = identify_file(module->path);
    }
    record->is_used = true;
    slots_publish(&record->slot);
    slots_release(&record->slot);
    high_water_check(&mark, records.count, KEPT_UNLOADED);
    return module;
}

// True if the loader's object is this module. Without a build id, only the file can tell a rebuilt
// library from the one that was loaded there before.
static bool is_same(const struct module *module, const struct loader_object *object) {
    if (module->header != object->header)
        return false;
    if (module->is_permanent && loader_is_permanent(object))
        return true;
    if (!peek_equals(object->name, module->name, strlen(module->name) + 1))
        return false;
    if (module->build_id_size == 0) {
        uint64_t unloads = loader_unloads();
        if (unloads != record_of(module->id)->confirmed_at) {
            struct module_file now = identify_file(module->path);
            if (now.inode != module->file.inode || now.modified != module->file.modified)
                return false;
            record_of(module->id)->confirmed_at = unloads;
        }
        return true;
    }
    return peek_equals(module->build_id_address, module->build_id, module->build_id_size);
}

// True if the record is for this object. It is then marked as used, so that it is not reclaimed
// before the caller has stored its stack.
static bool check_and_use(unsigned id, const struct loader_object *object) {
    struct record *record = record_of(id);
    if (!slots_try_hold(&record->slot))
        return false;
    bool is_loaded = is_same(&record->module, object);
    if (is_loaded && !record->is_used)
        record->is_used = true;
    slots_release(&record->slot);
    return is_loaded;
}

// The record may be freed while this looks, so a match is only a reason to hold it and look again.
__attribute__((no_sanitize("thread"))) static bool may_start_at(unsigned id, uintptr_t header) {
    return *(const volatile uintptr_t *)&record_of(id)->module.header == header;
}

static const struct module *find(uintptr_t address) {
    struct loader_object object;
    if (!loader_find(address, &object))
        return NULL;
    for (unsigned id = 0; (id = slots_next(&records, id));)
        if (may_start_at(id, object.header) && check_and_use(id, &object))
            return address < modules_get(id)->end ? modules_get(id) : NULL;
    struct module found;
    return read_headers(&object, &found) && address < found.end ? add(&found, object.name) : NULL;
}

const struct module *modules_find(uintptr_t address) {
    struct peek peek = {0};
    peek_open(&peek);
    const struct module *module = find(address);
    peek_close(&peek);
    return module;
}

const struct module *modules_get(unsigned id) {
    return id ? &record_of(id)->module : NULL;
}

bool modules_confirm(unsigned id, uintptr_t address) {
    struct loader_object object;
    return loader_find(address, &object) && check_and_use(id, &object);
}

bool modules_is_loaded(const struct module *module) {
    struct loader_object object;
    return loader_find(module->code_start, &object) && is_same(module, &object);
}

static bool hold_modules(struct local_outside *outside) {
    int64_t deadline = clock_now() + UNLOAD_TIMEOUT;
    while (!gate_enter(GATE_UNLOAD, outside)) {
        if (clock_now() > deadline || !task_current())
            return false;
        task_pause(clock_now() + UNLOAD_RETRY);
    }
    return true;
}

static void release_record(void *record) {
    slots_release(record);
}

const struct module *modules_look_up(struct arena *arena, uintptr_t address) {
    struct local_outside outside;
    if (!hold_modules(&outside))
        return NULL;
    const struct module *module = modules_find(address);
    gate_leave(GATE_UNLOAD, outside);
    if (!module || module->is_executable)
        return module;
    struct slot *slot = &record_of(module->id)->slot;
    if (!arena_on_release(arena, release_record, slot))
        return NULL;
    slots_hold(slot);
    return module;
}

const struct module *modules_look_up_build(struct arena *arena,
                                           const uint8_t build_id[MODULE_BUILD_ID_MAX]) {
    for (unsigned id = 0; (id = slots_next(&records, id));) {
        struct record *record = record_of(id);
        if (record->module.build_id_size &&
            memcmp(record->module.build_id, build_id, MODULE_BUILD_ID_MAX) == 0 &&
            arena_on_release(arena, release_record, &record->slot)) {
            slots_hold(&record->slot);
            return &record->module;
        }
    }
    return NULL;
}

const struct module *modules_executable(void) {
    return modules_find(loader_executable_header());
}

bool modules_read(const struct module *module, uintptr_t address, void *bytes, size_t size) {
    if (address < module->header || address > module->end || size > module->end - address)
        return false;
    struct local_outside outside;
    if (module->is_executable || module->is_vdso)
        return peek_copy(address, bytes, size);
    if (!hold_modules(&outside))
        return false;
    bool read = modules_is_loaded(module) && peek_copy(address, bytes, size);
    gate_leave(GATE_UNLOAD, outside);
    return read;
}

uint64_t modules_dropped(void) {
    return dropped;
}

// A library that a sample has met since the last call counts as loaded. For the others we ask the
// loader. During a dlclose we can't, and take them for unloaded: one that is not will be added
// again.
void modules_expire(void) {
    high_water_reset(&mark, records.count);
    any_expired = false;
    if (records.count < KEPT_UNLOADED)
        return;
    for (unsigned id = 0; (id = slots_next(&records, id));) {
        struct record *record = record_of(id);
        struct local_outside outside;
        bool is_loaded = record->module.is_permanent || atomic_exchange(&record->is_used, false);
        if (!is_loaded && !record->gone_since && gate_enter(GATE_UNLOAD, &outside)) {
            is_loaded = modules_is_loaded(&record->module);
            gate_leave(GATE_UNLOAD, outside);
        }
        if (is_loaded)
            record->gone_since = 0;
        else if (!record->gone_since)
            record->gone_since = ++unloadings_noticed;
    }
    for (unsigned id = 0; (id = slots_next(&records, id));) {
        struct record *record = record_of(id);
        record->is_expired =
            record->gone_since && unloadings_noticed - record->gone_since >= KEPT_UNLOADED;
        any_expired |= record->is_expired;
    }
}

bool modules_any_expired(void) {
    return any_expired;
}

bool modules_is_expired(unsigned id) {
    return id && record_of(id)->is_expired;
}

void modules_keep(unsigned id) {
    if (modules_is_expired(id))
        record_of(id)->is_expired = false;
}

static bool is_gone(unsigned id) {
    return gone[id / 64] >> id % 64 & 1;
}

// A thread that finds a module marks it as used while it holds the record, so either the record
// can't be retired or the mark is seen here.
void modules_reclaim(void (*forget)(bool (*is_gone)(unsigned id))) {
    unsigned last = 0;
    for (unsigned id = 0; (id = slots_next(&records, id)); last = id) {
        struct record *record = record_of(id);
        if (record->is_expired && !slots_retire(&record->slot)) {
            record->is_expired = false;
        } else if (record->is_expired && record->is_used) {
            record->is_expired = false;
            slots_revive(&record->slot);
        }
        if (record->is_expired)
            gone[id / 64] |= UINT64_C(1) << id % 64;
    }
    forget(is_gone);
    for (unsigned id = 1; id <= last; id++) {
        if (!is_gone(id))
            continue;
        if (record_of(id)->long_text)
            pages_unmap(record_of(id)->long_text, LONG_TEXT_SIZE);
        slots_free(&records, id);
    }
    memset(gone, 0, sizeof gone);
    slots_trim(&records);
    high_water_reset(&mark, records.count);
}
