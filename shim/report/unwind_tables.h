// Reads the tables of stack/cfi_tables.h from modules' files.
#pragma once

#include "shim/stack/cfi_tables.h"

// NULL if the module has none. The caller unmaps them.
SERVER_ONLY struct cfi_tables *unwind_tables_read(const struct module *module);

SERVER_ONLY void unwind_tables_job(void);
