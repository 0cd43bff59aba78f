#include "shim/runtimes/runtimes.h"

#include "shim/process/gate.h"
#include "shim/process/loader.h"
#include "shim/process/threads/server_jobs.h"

#include <string.h>

SPARSE _Atomic uint8_t runtimes_roles[MODULE_MAX + 1];
struct runtime_range runtime_gil_conditions;
struct runtime_objects runtime_objects;

// A bit for each runtime that we have attached to, and for each of those that can't be unloaded.
static _Atomic unsigned attached, permanent;

// For each runtime, the id of a module that waits for `attach_slowly`, or 0.
static _Atomic unsigned waiting[RUNTIME_COUNT];

static unsigned assign_role(const struct module *module, unsigned index) {
    attached |= 1U << index;
    permanent |= (unsigned)module->is_permanent << index;
    runtimes_roles[module->id] = (uint8_t)(RUNTIMES_FIRST + index);
    return RUNTIMES_FIRST + index;
}

// The role is written last, and each thread that finds none works it out for itself. So none has to
// wait for another, or acts on a module that is half examined.
unsigned runtimes_examine(const struct module *module, runtime_function_finder *find_function) {
    unsigned role = runtimes_role_of(module->id);
    if (likely(role != RUNTIMES_UNEXAMINED))
        return role;
    if (!settings.runtimes)
        return RUNTIMES_NATIVE;
    struct exports exports = exports_of(module);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++) {
        const struct runtime_reader *reader = list_of_readers[i];
        if (attached >> i & 1 && reader->companion &&
            exports_find(&exports, reader->companion).address) {
            runtimes_roles[module->id] = (uint8_t)(RUNTIMES_FIRST + i);
            return RUNTIMES_FIRST + i;
        }
        if (!exports_find(&exports, reader->marker).address)
            continue;
        if (!reader->attach) {
            waiting[i] = module->id;
            server_jobs_post(SERVER_JOB_RUNTIMES);
            return RUNTIMES_UNEXAMINED;
        }
        if (reader->attach(&exports, find_function))
            return assign_role(module, i);
    }
    runtimes_roles[module->id] = RUNTIMES_NATIVE;
    return RUNTIMES_NATIVE;
}

// A module that is passed over here asks again when a stack next meets it.
void runtimes_job(void) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++) {
        if (list_of_runtimes[i]->job)
            list_of_runtimes[i]->job();
        const struct module *module = modules_get(atomic_exchange(&waiting[i], 0));
        struct local_outside outside;
        if (!module || !gate_enter(GATE_UNLOAD, &outside))
            continue;
        if (runtimes_role_of(module->id) == RUNTIMES_UNEXAMINED && modules_is_loaded(module)) {
            struct exports exports = exports_of(module);
            if (list_of_runtimes[i]->attach_slowly(&exports))
                assign_role(module, i);
            else
                runtimes_roles[module->id] = RUNTIMES_NATIVE;
        }
        gate_leave(GATE_UNLOAD, outside);
    }
}

void runtimes_forget(bool (*is_gone)(unsigned module_id)) {
    for (unsigned id = 1; id <= MODULE_MAX; id++)
        if (is_gone(id))
            runtimes_roles[id] = RUNTIMES_UNEXAMINED;
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (is_gone(waiting[i]))
            waiting[i] = 0;
}

unsigned runtimes_owner_of(uintptr_t address) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_readers[i]->owns && list_of_readers[i]->owns(address))
            return RUNTIMES_FIRST + i;
    return RUNTIMES_NATIVE;
}

bool runtimes_has_generated_code(unsigned module_id) {
    unsigned role = runtimes_role_of(module_id);
    return role >= RUNTIMES_FIRST &&
           list_of_readers[role - RUNTIMES_FIRST]->runs_only_generated_code;
}

bool runtimes_is_collector(unsigned role, const struct module *module, uintptr_t address,
                           runtime_function_finder *find_function) {
    unsigned index = role - RUNTIMES_FIRST;
    return index < RUNTIME_COUNT && list_of_readers[index]->is_collector &&
           list_of_readers[index]->is_collector(module, find_function(module, address));
}

// Makes the walk ready for a call of this runtime's reader.
static const struct runtime_reader *enter(struct runtime_walk *walk, unsigned index) {
    const struct runtime_reader *reader = list_of_readers[index];
    peek_open(&walk->peek);
    walk->peek.has_failed = false;
    walk->state = &walk->states[index];
    if (unlikely(!(walk->begun >> index & 1))) {
        walk->begun |= 1U << index;
        walk->states[index] = (struct runtime_state){0};
        if (reader->begin)
            reader->begin(walk);
    }
    return reader;
}

bool runtimes_step(struct runtime_walk *walk, unsigned role, const struct native_frame *native,
                   struct registers *registers) {
    unsigned index = role - RUNTIMES_FIRST;
    return list_of_readers[index]->step && enter(walk, index)->step(walk, native, registers);
}

bool runtimes_add_frames(struct runtime_walk *walk, unsigned role,
                         const struct native_frame *native) {
    return enter(walk, role - RUNTIMES_FIRST)->add_frames(walk, native);
}

// A walk that was cut may have ended before it met a runtime that has frames on this thread.
void runtimes_finish(struct runtime_walk *walk, bool is_cut) {
    unsigned wanted = walk->begun | (is_cut && !loader_doubts_permanence ? permanent : 0);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (wanted >> i & 1 && list_of_readers[i]->finish)
            enter(walk, i)->finish(walk);
}

bool runtimes_note_mapping(uintptr_t caller, int flags,
                           const struct runtime_heap_recorder *recorder) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->note_mapping &&
            list_of_runtimes[i]->note_mapping(caller, flags, recorder))
            return true;
    return false;
}

void runtimes_note_code(uintptr_t caller, const void *start, size_t size) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->note_code)
            list_of_runtimes[i]->note_code(caller, (struct runtime_range){(uintptr_t)start, size});
}

bool runtimes_counts_threads(uintptr_t caller) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->counts_threads &&
            list_of_runtimes[i]->counts_threads(caller))
            return true;
    return false;
}

void runtimes_duty_cycle_job(void) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->run_duty_cycle)
            list_of_runtimes[i]->run_duty_cycle();
}

void runtimes_stop_duty_cycles(void) {
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->stop_duty_cycle)
            list_of_runtimes[i]->stop_duty_cycle();
}

uintptr_t runtimes_gil_holder(uintptr_t condition) {
    uintptr_t holder = 0;
    for (unsigned i = 0; i < RUNTIME_COUNT && !holder; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->gil_holder)
            holder = list_of_runtimes[i]->gil_holder(condition);
    return holder;
}

void runtimes_find_coroutines(struct coroutine_search *search) {
    // Searches can share this, since a ring is empty whenever its search yields.
    static SPARSE frame frames[SETTINGS_MAX_STACK_DEPTH];
    search->ring = (struct frame_ring){.frames = frames, .capacity = frame_max_depth()};
    for (unsigned i = 0; i < RUNTIME_COUNT; i++) {
        if (attached >> i & 1 && list_of_runtimes[i]->find_coroutines) {
            peek_open(&search->peek);
            list_of_runtimes[i]->find_coroutines(search);
            peek_close(&search->peek);
        }
    }
}

struct coroutine_caveats runtimes_coroutine_caveats(bool is_sample) {
    struct coroutine_caveats caveats = {.is_sample = is_sample};
    peek_open(&caveats.peek);
    for (unsigned i = 0; i < RUNTIME_COUNT; i++)
        if (attached >> i & 1 && list_of_runtimes[i]->add_coroutine_caveats)
            list_of_runtimes[i]->add_coroutine_caveats(&caveats);
    if (exports_find_anywhere("_cgo_topofstack"))
        coroutine_caveats_add(&caveats, "Go's waiting goroutines are not shown: Go's own "
                                        "goroutine profile has them.");
    peek_close(&caveats.peek);
    return caveats;
}

const char *runtimes_caveat(size_t runtime) {
    return list_of_runtimes[runtime]->caveat ? list_of_runtimes[runtime]->caveat() : NULL;
}

bool runtimes_is_library(const char *path, const char *module_name) {
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (list_of_runtimes[i]->is_library(path, module_name))
            return true;
    return false;
}

bool runtimes_split_perf_map_name(const char *name, struct function_description *function) {
    for (size_t i = 0; i < RUNTIME_COUNT; i++) {
        function->line = function->first_line = 0;
        *stpncpy(function->text, name, sizeof function->text / 2 - 1) = '\0';
        if (list_of_runtimes[i]->split_perf_map_name &&
            list_of_runtimes[i]->split_perf_map_name(function))
            return true;
    }
    return false;
}
