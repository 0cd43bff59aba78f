// story SEED STEPS: prints a random trace.
// build: tests/unit/support/story.c tests/unit/support/supply.c
// build: encoder/trace.c encoder/trace_pair.c encoder/trace_wire.c
// build: shim/support/allocator.c shim/support/buffer.c shim/support/index.c
// build: shim/support/intern.c shim/support/table.c shim/support/utf8.c
#include "tests/unit/support/story.h"
#include "tests/unit/support/supply.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    struct supply supply;
    supply_start(&supply);
    struct buffer out = {.allocator = &supply.allocator};
    story_write(&out, strtoull(arguments[1], NULL, 0), strtoull(arguments[2], NULL, 0));
    bool is_written = fwrite(out.bytes, 1, out.size, stdout) == out.size;
    supply_release(&supply);
    return !is_written;
}
