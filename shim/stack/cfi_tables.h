// Unwind data that the loader gives no way to find: .debug_frame, and .eh_frame with no header.
//
// The unwinder asks for a module's tables when it first meets code without a rule there. The server
// thread reads them from the file, and they last as long as the module's record.
#pragma once

#include "shim/process/modules.h"

struct cfi_row {
    int32_t code;  // from the module's code_start
    int32_t entry; // from the table's `entries`
};

struct cfi_table {
    uintptr_t entries;          // in the form of .eh_frame
    const struct cfi_row *rows; // in order of code
    size_t count;
};

// This lies at the start of a run of pages, which also holds the rows and any copied entries.
struct cfi_tables {
    size_t size; // of those pages
    struct cfi_table tables[2];
};

// NULL if there are none, or none yet.
SIGNAL_SAFE const struct cfi_tables *cfi_tables_of(const struct module *module);

// A module whose tables have been asked for, or NULL. Each is given once.
SERVER_ONLY const struct module *cfi_tables_next_wanted(void);

// Takes over the pages, and drops the module's rules. False if we hold too many such pages already.
SERVER_ONLY bool cfi_tables_add(const struct module *module, struct cfi_tables *tables);

SERVER_ONLY void cfi_tables_forget(bool (*is_gone)(unsigned module_id));
