#include "shim/stack/work_stack.h"

#include "shim/base/memory/pages.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"

#include <errno.h>
#include <stdatomic.h>

// libunwind needs the most.
#define SIZE (192 * KIB)

static struct {
    _Atomic bool is_taken;
    char *memory;
} stacks[32];

static bool call_on_free_stack(void (*function)(void *), void *argument) {
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        if (atomic_exchange(&stacks[i].is_taken, true))
            continue;
        char *memory = stacks[i].memory;
        if (!memory)
            memory = stacks[i].memory = pages_map_stack(SIZE, PAGES_INHERITED);
        if (memory)
            peek_call_on_stack(argument, function, memory + SIZE);
        stacks[i].is_taken = false;
        return memory;
    }
    return false;
}

bool work_stack_call(void (*function)(void *), void *argument) {
    if (!self_is_active())
        return false;
    struct local_outside outside = local_enter();
    int host_errno = errno;
    bool ran = call_on_free_stack(function, argument);
    errno = host_errno;
    local_leave(outside);
    return ran;
}

void work_stack_after_fork(void) {
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        if (stacks[i].is_taken)
            stacks[i].is_taken = false;
}
