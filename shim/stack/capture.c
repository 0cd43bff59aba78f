#include "shim/stack/capture.h"

#include "shim/base/config/settings.h"
#include "shim/base/memory/pages.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/stack/blocked.h"

// Up to the default depth, frames are gathered on the caller's stack. A larger setting needs a
// buffer, and this many of those are kept for reuse.
enum { FRAMES_ON_STACK = SETTINGS_DEFAULT_STACK_DEPTH, SPARE_BUFFERS = 16 };
#define BUFFER_SIZE (SETTINGS_MAX_STACK_DEPTH * sizeof(frame))

static _Atomic(frame *) spare_buffers[SPARE_BUFFERS];

struct capture {
    const ucontext_t *context;
    struct thread *thread;
    struct registers registers;
    frame leaf;
    enum unwind_purpose purpose;
    stack_id stack;
};

static frame *take_buffer(void) {
    for (size_t i = 0; i < SPARE_BUFFERS; i++) {
        frame *buffer = spare_buffers[i] ? atomic_exchange(&spare_buffers[i], NULL) : NULL;
        if (buffer)
            return buffer;
    }
    return pages_map(BUFFER_SIZE, PAGES_INHERITED);
}

static void give_back_buffer(frame *buffer) {
    for (size_t i = 0; i < SPARE_BUFFERS; i++) {
        frame *none = NULL;
        if (atomic_compare_exchange_strong(&spare_buffers[i], &none, buffer))
            return;
    }
    pages_unmap(buffer, BUFFER_SIZE);
}

typedef size_t walker(const struct capture *capture, struct unwind_output output);

static size_t walk_here(const struct capture *capture, struct unwind_output output) {
    (void)capture;
    return unwind_here(output);
}

static size_t walk_context(const struct capture *capture, struct unwind_output output) {
    return unwind_context(capture->context, output);
}

static size_t walk_waiting(const struct capture *capture, struct unwind_output output) {
    return unwind_other(capture->thread, capture->registers, output);
}

static size_t walk_blocked(const struct capture *capture, struct unwind_output output) {
    return blocked_unwind(capture->thread, capture->registers, output);
}

// Inlined into each caller, where `walk` is a constant.
static ALWAYS_INLINE void take(struct capture *capture, walker *walk) {
    frame on_stack[FRAMES_ON_STACK];
    size_t capacity = frame_max_depth();
    frame *buffer = unlikely(capacity > FRAMES_ON_STACK) ? take_buffer() : NULL;
    frame *frames = buffer ? buffer : on_stack;
    if (!buffer && capacity > FRAMES_ON_STACK)
        capacity = FRAMES_ON_STACK;

    frames[0] = capture->leaf;
    size_t depth = capture->leaf != 0;
    struct unwind_output output = {frames + depth, capacity - depth, capture->purpose};
    depth += walk(capture, output);
    capture->stack = stacks_intern(frames, depth);
    if (buffer)
        give_back_buffer(buffer);
}

OWN_WORK static void take_here(void *capture) {
    take(capture, walk_here);
}

stack_id capture_here(frame leaf) {
    struct capture capture = {.leaf = leaf};
    spare_stack_call(take_here, &capture);
    return capture.stack;
}

stack_id capture_context(const ucontext_t *context, enum unwind_purpose purpose) {
    struct capture capture = {.context = context, .purpose = purpose};
    take(&capture, walk_context);
    return capture.stack;
}

stack_id capture_waiting(struct thread *thread, struct registers registers, frame leaf) {
    struct capture capture = {.thread = thread, .registers = registers, .leaf = leaf};
    take(&capture, walk_waiting);
    return capture.stack;
}

stack_id capture_blocked(struct thread *thread, uintptr_t ip, uintptr_t sp) {
    struct capture capture = {.thread = thread, .registers = {.ip = ip, .sp = sp}};
    take(&capture, walk_blocked);
    return capture.stack;
}
