#include "shim/stack/cfi_tables.h"

#include "shim/base/memory/pages.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/stack/rules.h"

#define MAX_HELD (16 * MIB)

enum { UNASKED, WANTED, TRIED };
static SPARSE _Atomic uint8_t states[MODULE_MAX + 1];
static SPARSE _Atomic(struct cfi_tables *) all[MODULE_MAX + 1];
static size_t held;
static unsigned newest;

const struct cfi_tables *cfi_tables_of(const struct module *module) {
    uint8_t state = UNASKED;
    if (atomic_compare_exchange_strong(&states[module->id], &state, WANTED) || state == WANTED)
        server_jobs_post(SERVER_JOB_UNWIND_TABLES);
    return all[module->id];
}

const struct module *cfi_tables_next_wanted(void) {
    for (unsigned id = 1; id <= MODULE_MAX; id++) {
        if (states[id] == WANTED) {
            states[id] = TRIED;
            return modules_get(id);
        }
    }
    return NULL;
}

static bool is_newest(unsigned id) {
    return id == newest;
}

bool cfi_tables_add(const struct module *module, struct cfi_tables *tables) {
    if (held + tables->size > MAX_HELD)
        return false;
    held += tables->size;
    all[newest = module->id] = tables;
    rules_forget(is_newest);
    return true;
}

void cfi_tables_forget(bool (*is_gone)(unsigned module_id)) {
    for (unsigned id = 1; id <= MODULE_MAX; id++) {
        if (states[id] == UNASKED || !is_gone(id))
            continue;
        states[id] = UNASKED;
        struct cfi_tables *tables = atomic_exchange(&all[id], NULL);
        if (tables) {
            held -= tables->size;
            pages_unmap(tables, tables->size);
        }
    }
}
