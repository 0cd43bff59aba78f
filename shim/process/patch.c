#include "shim/process/patch.h"

#include "shim/base/instruction.h"
#include "shim/base/memory/pages.h"
#include "shim/process/preflight.h"
#include "shim/process/signals/signal_bits.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { MAX_SETS = 64, READ_AND_RUN = PROT_READ | PROT_EXEC };

// How much is read of code that a function jumps to. Its own rare paths may lie there.
enum { LONGEST_RARE_PATH = 512 };

// The stubs of one object. `size` is set last, and cleared first.
static struct set {
    _Atomic size_t size;
    struct stub *stubs;
    const struct patch *patches;
    uintptr_t first, last; // of their entries
} sets[MAX_SETS];
static _Atomic size_t sets_used;

uintptr_t patch_origin_of(uintptr_t address) {
    for (const struct set *set = sets; set < sets + sets_used; set++) {
        size_t size = set->size, offset = address - (uintptr_t)set->stubs;
        if (offset < size && offset % sizeof(struct stub) < STUB_CODE_SIZE) {
            const struct stub *stub = &set->stubs[offset / sizeof *stub];
            return stub->entry + stub->origins[offset % sizeof *stub];
        }
    }
    return address;
}

void *patch_original_of(void *function) {
    for (const struct set *set = sets; set < sets + sets_used; set++)
        for (size_t i = 0; i < set->size / sizeof *set->stubs; i++)
            if (set->patches[i].entry == (uintptr_t)function)
                return (void *)set->patches[i].original;
    return function;
}

bool patch_touches(uintptr_t start, size_t size) {
    for (const struct set *set = sets; set < sets + sets_used; set++)
        if (set->size && start < set->last + INSTRUCTION_LONGEST && start + size > set->first)
            return true;
    return false;
}

uintptr_t patch_next_target(struct patch_scan *scan) {
    while (scan->next < scan->end) {
        struct instruction instruction = instruction_decode((const uint8_t *)scan->next);
        uintptr_t end = scan->next += instruction.length;
        scan->is_jump = instruction.effect == INSTRUCTION_JUMP;
        scan->is_call = !scan->is_jump && instruction.effect != INSTRUCTION_BRANCH;
        if (!scan->is_call)
            return end + (uintptr_t)(intptr_t)instruction.amount;
        uint64_t last;
        memcpy(&last, (const char *)end - sizeof last, sizeof last);
        if ((ARCH_HAS_LINK_REGISTER || instruction.effect == INSTRUCTION_CALL) &&
            arch_call_target(end, last))
            return arch_call_target(end, last);
    }
    return 0;
}

struct range {
    uintptr_t start, end;
};

// The segment of plain code that holds `address`, less what a decoder may read past an instruction.
static struct range code_at(const struct dl_phdr_info *object, uintptr_t address) {
    const ElfW(Phdr) *segment = dynamic_segment(object, PT_LOAD, address);
    if (!segment || segment->p_flags != (PF_R | PF_X))
        return (struct range){0};
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    uintptr_t last = (start + segment->p_filesz - 1) | (pages_size() - 1);
    return (struct range){start, last - 2 * (uintptr_t)INSTRUCTION_LONGEST};
}

struct patch_scan patch_scan(const struct dl_phdr_info *object, uintptr_t start, size_t size) {
    uintptr_t limit = code_at(object, start).end;
    return (struct patch_scan){start, .end = start + size < limit ? start + size : limit};
}

static bool is_replaced(const struct stub *stub, uintptr_t address) {
    return address > stub->entry && address < stub->entry + stub->until;
}

// True if a loop of the function's own starts among the replaced instructions.
static bool jumps_into_patch(const struct dl_phdr_info *object, const struct patch *patch,
                             const struct stub *stub) {
    struct patch_scan body = patch_scan(object, patch->entry, patch->size);
    for (uintptr_t target; (target = patch_next_target(&body));) {
        if (body.is_call)
            continue;
        if (is_replaced(stub, target))
            return true;
        struct patch_scan rare = patch_scan(object, target, LONGEST_RARE_PATH);
        while (target - patch->entry >= patch->size && (target = patch_next_target(&rare)))
            if (is_replaced(stub, target))
                return true;
    }
    return false;
}

// The pages above an executable are left for its heap.
static struct stub *map_near(const struct dl_phdr_info *object, const struct patch *patches,
                             size_t size) {
    struct range code = code_at(object, patches->entry);
    uintptr_t lowest = object->dlpi_addr + dynamic_segment(object, PT_LOAD, 0)->p_vaddr;
    for (uintptr_t gap = 64 * KIB; gap < stub_reach && gap < lowest; gap *= 2) {
        long start = KERNEL(mmap, lowest - gap, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start < 0)
            return NULL;
        uintptr_t at = (uintptr_t)start;
        if ((at < code.start ? code.end - at : at + size - code.start) < stub_reach)
            return (struct stub *)at;
        KERNEL(munmap, start, size);
    }
    return NULL;
}

static bool protect(const struct stub *stub, int protection) {
    uintptr_t start = stub->entry + stub->from, page = start & -pages_size();
    return KERNEL(mprotect, page, start + stub->jump_size - page, protection) == 0;
}

// The pages stay executable throughout. Where no page may be both, one that had once been only
// writable could never be run again.
static bool write_jumps(const struct stub *stubs, size_t count) {
    size_t opened = 0;
    while (opened < count && protect(&stubs[opened], READ_AND_RUN | PROT_WRITE))
        opened++;
    for (size_t i = 0; opened == count && i < count; i++) {
        char *start = (char *)stubs[i].entry + stubs[i].from;
        memcpy(start, stubs[i].jump, stubs[i].jump_size);
        __builtin___clear_cache(start, start + stubs[i].jump_size);
    }
    for (size_t i = 0; opened && i <= opened && i < count; i++)
        protect(&stubs[i], READ_AND_RUN);
    return opened == count;
}

static enum patch_result fill(const struct dl_phdr_info *object, struct patch *patches,
                              struct stub *stubs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (patches[i].entry >= code_at(object, patches[i].entry).end ||
            !stub_build(&stubs[i], patches[i].entry, &patches[i].controls, patches[i].shortcut) ||
            jumps_into_patch(object, &patches[i], &stubs[i]))
            return PATCH_UNKNOWN_CODE;
        for (size_t other = 0; other < count; other++)
            if (is_replaced(&stubs[i], patches[other].entry))
                return PATCH_UNKNOWN_CODE;
        *(void **)&patches[i].original = stubs[i].code + stubs[i].original;
    }
    __builtin___clear_cache((char *)stubs, (char *)(stubs + count));
    if (KERNEL(mprotect, stubs, count * sizeof *stubs, READ_AND_RUN) != 0)
        return PATCH_FORBIDDEN;
    // A signal handler might call a function whose jump is half written.
    uint64_t mask = change_real_mask(SIG_BLOCK, UINT64_MAX);
    bool is_written = write_jumps(stubs, count);
    change_real_mask(SIG_SETMASK, mask);
    return is_written ? PATCH_DONE : PATCH_FORBIDDEN;
}

enum patch_result patch_apply(const struct dl_phdr_info *object, struct patch *patches,
                              size_t count) {
    if (preflight_forbidden_call(CALL_FOR_PATCHES))
        return PATCH_FORBIDDEN;
    if (!code_at(object, patches->entry).end)
        return PATCH_UNKNOWN_CODE;
    size_t index = 0, size = count * sizeof(struct stub);
    while (index < MAX_SETS && sets[index].size)
        index++;
    struct stub *stubs = index < MAX_SETS ? map_near(object, patches, size) : NULL;
    enum patch_result result = stubs ? fill(object, patches, stubs, count) : PATCH_NO_ROOM;
    if (result == PATCH_DONE) {
        struct set *set = &sets[index];
        set->stubs = stubs;
        set->patches = patches;
        set->first = set->last = patches->entry;
        for (size_t i = 1; i < count; i++) {
            set->first = patches[i].entry < set->first ? patches[i].entry : set->first;
            set->last = patches[i].entry > set->last ? patches[i].entry : set->last;
        }
        set->size = size;
        sets_used += index == sets_used;
    } else if (stubs) {
        KERNEL(munmap, stubs, size);
    }
    return result;
}

void patch_release(const struct patch *patches) {
    for (struct set *set = sets; set < sets + sets_used; set++)
        if (set->size && set->patches == patches)
            KERNEL(munmap, set->stubs, atomic_exchange(&set->size, 0));
}
