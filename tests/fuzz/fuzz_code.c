// Any bytes as machine code, and as a symbol that is too long.
#include "shim/base/instruction.h"
#include "shim/symbols/long_names.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    for (size_t at = 0; at + INSTRUCTION_LONGEST <= size; at++) {
        uint8_t code[2 * INSTRUCTION_LONGEST] = {0};
        unsigned length = instruction_decode(memcpy(code, bytes + at, INSTRUCTION_LONGEST)).length;
        assert(length > 0 && length <= sizeof code);
    }
    struct section section = {.size = size, .window = bytes, .window_size = size};
    struct cursor cursor = cursor_at(&section, 0);
    char symbol[TEXT_SIZE];
    long_names_shorten(&cursor, symbol);
    assert(strlen(symbol) <= size);
    return 0;
}
