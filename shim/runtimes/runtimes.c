#include "shim/runtimes/runtimes.h"

#include "shim/process/loader.h"

SPARSE _Atomic uint8_t runtimes_roles[MODULE_MAX + 1];

static _Atomic uint64_t examined[(MODULE_MAX + 1) / 64];

// A bit for each runtime that was loaded with the program, and so is there for any walk.
static _Atomic unsigned permanent;

void runtimes_examine(const struct module *module, runtime_extent *extent_of) {
    _Atomic uint64_t *word = &examined[module->id / 64];
    uint64_t bit = UINT64_C(1) << module->id % 64;
    if (likely(*word & bit) || !settings.runtimes || atomic_fetch_or(word, bit) & bit)
        return;
    struct exports exports = exports_of(module);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++) {
        if (!list_of_readers[i]->detect(&exports, extent_of))
            continue;
        runtimes_roles[module->id] = (uint8_t)(RUNTIMES_FIRST + i);
        if (list_of_readers[i]->generates_code)
            runtimes_roles[0] = (uint8_t)(RUNTIMES_FIRST + i);
        permanent |= (unsigned)module->is_permanent << i;
        return;
    }
}

bool runtimes_has_generated_code(unsigned module_id) {
    unsigned role = runtimes_role_of(module_id);
    return role >= RUNTIMES_FIRST && list_of_readers[role - RUNTIMES_FIRST]->generates_code;
}

static const struct runtime_reader *meet(struct runtime_walk *walk, unsigned place) {
    peek_open(&walk->peek);
    walk->peek.has_failed = false;
    if (unlikely(!(walk->begun >> place & 1))) {
        walk->begun |= 1U << place;
        if (list_of_readers[place]->begin)
            list_of_readers[place]->begin(walk);
    }
    return list_of_readers[place];
}

bool runtimes_add_frames(struct runtime_walk *walk, unsigned role,
                         const struct native_frame *native) {
    return meet(walk, role - RUNTIMES_FIRST)->add_frames(walk, native);
}

void runtimes_finish(struct runtime_walk *walk, bool is_cut) {
    unsigned wanted = walk->begun | (is_cut && !loader_doubts_permanence ? permanent : 0);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (wanted >> i & 1 && list_of_readers[i]->finish)
            meet(walk, i)->finish(walk);
}

void runtimes_forget(bool (*is_gone)(unsigned module_id)) {
    for (unsigned id = 1; id <= MODULE_MAX; id++) {
        if (is_gone(id)) {
            runtimes_roles[id] = RUNTIMES_NATIVE;
            examined[id / 64] &= ~(UINT64_C(1) << id % 64);
        }
    }
}

size_t runtimes_list_caveats(const char *sentences[RUNTIME_COUNT]) {
    size_t count = 0;
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (list_of_runtimes[i]->caveat && (sentences[count] = list_of_runtimes[i]->caveat()))
            count++;
    return count;
}

bool runtimes_is_library(const char *path, const char *module_name) {
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (list_of_runtimes[i]->is_library(path, module_name))
            return true;
    return false;
}
