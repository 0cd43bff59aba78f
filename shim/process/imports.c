#include "shim/process/imports.h"

#include "shim/base/arch.h"
#include "shim/base/dynamic.h"
#include "shim/base/libc.h"
#include "shim/base/memory/pages.h"
#include "shim/base/real.h"
#include "shim/process/modules.h"

#include <ctype.h>
#include <link.h>
#include <sys/mman.h>

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

// Only host threads call these. They stay as they are, since a sanitizer may keep state of its own
// in the objects that they take.
static bool is_for_host_threads(const char *name) {
    return strncmp(name, "pthread_", strlen("pthread_")) == 0 || strncmp(name, "dl", 2) == 0;
}

// Applies to the pages that the loader made read-only once it had relocated them.
static bool protect(int protection) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(base + __ehdr_start.e_phoff);
    for (size_t i = 0; i < __ehdr_start.e_phnum; i++) {
        if (segments[i].p_type != PT_GNU_RELRO)
            continue;
        uintptr_t start = base + segments[i].p_vaddr, end = start + segments[i].p_memsz;
        start &= -pages_size();
        return KERNEL(mprotect, start, (end & -pages_size()) - start, protection) == 0;
    }
    return true;
}

// `libc` is opened for the first import that needs it. Most programs have none.
static void rebind(void **slot, const char *name, void **libc) {
    if (!*libc && protect(PROT_READ | PROT_WRITE))
        *libc = dlopen(LIBC_FILE_NAME, RTLD_LAZY | RTLD_NOLOAD);
    void *own = *libc ? dlsym(*libc, name) : NULL;
    if (own)
        *slot = own;
    while (!own && dlerror())
        ;
}

void imports_bind_to_libc(void) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    struct dynamic tables = dynamic_read((uintptr_t)_DYNAMIC, base, base, NULL);
    const struct module *libc = modules_find((uintptr_t)__ctype_b_loc); // which nobody replaces
    void *handle = NULL;
    bool was_early = real_use_early_memory(true);
    for (size_t i = 0; i < COUNT_OF(tables.relocations); i++) {
        const ElfW(Rela) *entry = (const ElfW(Rela) *)tables.relocations[i].start;
        for (size_t left = tables.relocations[i].size / sizeof *entry; left; left--, entry++) {
            const ElfW(Sym) *symbol =
                (const ElfW(Sym) *)tables.symbols + ELF64_R_SYM(entry->r_info);
            if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
                continue;
            void **slot = (void **)(base + entry->r_offset);
            const char *name = (const char *)tables.names + symbol->st_name;
            bool is_libcs = libc && (uintptr_t)*slot - libc->header < libc->end - libc->header;
            if (!is_libcs && !is_for_host_threads(name))
                rebind(slot, name, &handle);
        }
    }
    real_use_early_memory(was_early);
    if (handle)
        protect(PROT_READ);
}
