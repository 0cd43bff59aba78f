// The only file outside a runtime's folder that may name it: see scripts/check-runtimes.
#include "shim/runtimes/list.h"

extern const struct runtime_reader python_reader, node_reader;
extern const struct runtime python_runtime, node_runtime;

// node is last, because it claims all the generated code that is offered to it.
const struct runtime_reader *const list_of_readers[] = {&python_reader, &node_reader};
const struct runtime *const list_of_runtimes[] = {&python_runtime, &node_runtime};
