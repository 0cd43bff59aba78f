#include "shim/runtimes/runtimes.h"

#include "shim/process/loader.h"

enum { RUNTIME_COUNT = 2 };
static const struct runtime *const all[RUNTIME_COUNT] = {&python_runtime, &node_runtime};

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
        if (!all[i]->detect(&exports, extent_of))
            continue;
        runtimes_roles[module->id] = (uint8_t)(RUNTIMES_FIRST + i);
        if (all[i]->generates_code)
            runtimes_roles[0] = (uint8_t)(RUNTIMES_FIRST + i);
        permanent |= (unsigned)module->is_permanent << i;
        return;
    }
}

bool runtimes_has_generated_code(unsigned module_id) {
    unsigned role = runtimes_role_of(module_id);
    return role >= RUNTIMES_FIRST && all[role - RUNTIMES_FIRST]->generates_code;
}

static const struct runtime *meet(struct runtime_walk *walk, unsigned place) {
    peek_open(&walk->peek);
    walk->peek.has_failed = false;
    if (unlikely(!(walk->begun >> place & 1))) {
        walk->begun |= 1U << place;
        if (all[place]->begin)
            all[place]->begin(walk);
    }
    return all[place];
}

bool runtimes_add_frames(struct runtime_walk *walk, unsigned role,
                         const struct native_frame *native) {
    return meet(walk, role - RUNTIMES_FIRST)->add_frames(walk, native);
}

void runtimes_finish(struct runtime_walk *walk, bool is_cut) {
    unsigned wanted = walk->begun | (is_cut && !loader_doubts_permanence ? permanent : 0);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (wanted >> i & 1 && all[i]->finish)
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
