// Any bytes as a symbol.
#include "shim/symbols/cython.h"
#include "shim/symbols/demangle.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char symbol[TEXT_SIZE] = "", name[TEXT_SIZE];
    memcpy(symbol, bytes, size < sizeof symbol ? size : sizeof symbol - 1);
    demangle(symbol, name);
    assert(strlen(name) < sizeof name && !*name == !*symbol);
    cython_demangle(name, "app.so");
    assert(strlen(name) < sizeof name && !*name == !*symbol);
    return 0;
}
