// Keeps the state that the reader will have, and writes only events that are legal in it.
#include "encoder/trace.h"

#include "encoder/trace_pair.h"
#include "encoder/trace_wire.h"

#include <inttypes.h>
#include <string.h>

// Go's statuses, and two of ours.
enum state { UNBORN, RUNNABLE, RUNNING, IN_SYSCALL, WAITING, DEAD };
enum { PROC_RUNNING = 1, PROC_IDLE = 2, PROC_IN_SYSCALL = 3 };

// Above every id that Linux gives a thread.
enum { OUR_ID = 9999999 };

struct thread {
    uint32_t id;
    enum state state;
    uint32_t proc;
    uint32_t wait_stack;
    int64_t wait_start;
    char name[TRACE_NAME_SIZE + 1];
    bool is_renamed; // and the trace doesn't say so yet

    // Each generation starts these again.
    bool has_records, has_status;
    uint64_t sequence;
    struct trace_batch batch;
};

struct proc {
    bool is_taken;
    uint64_t status_generation;
    uint64_t sequence;
};

struct trace {
    struct allocator *allocator;
    struct trace_source source;
    int64_t start;
    struct trace_wire wire;

    struct thread ours; // on P 0, with a goroutine only while it writes a note
    struct thread *threads;
    size_t thread_count, thread_capacity;
    struct table indexes; // by a thread's id: its index in `threads`, plus 1
    struct proc *procs;   // P number N is at N - 1
    size_t proc_count, proc_capacity;
    size_t procs_taken_below; // where the search for a free one starts
};

#define EMIT(trace, thread, type, ...)                                                             \
    trace_wire_event(&(trace)->wire, &(thread)->batch, (thread)->id, TRACE_EVENT_##type,           \
                     (uint64_t[4]){__VA_ARGS__})

struct trace *trace_create(struct allocator *allocator, const struct trace_source *source,
                           int64_t start) {
    struct trace *trace = allocator_array(allocator, 1, sizeof *trace);
    if (trace)
        *trace = (struct trace){.allocator = allocator,
                                .source = *source,
                                .start = start,
                                .wire.time = 1,
                                .ours.id = OUR_ID,
                                .indexes.allocator = allocator};
    return trace;
}

static struct thread *find_thread(const struct trace *trace, uint32_t id) {
    const uint32_t *index = table_find(&trace->indexes, id);
    return index && *index ? &trace->threads[*index - 1] : NULL;
}

static struct thread *add_thread(struct trace *trace, uint32_t id) {
    uint32_t *index = id && id != OUR_ID ? table_put(&trace->indexes, id) : NULL;
    if (index && !*index &&
        allocator_reserve(trace->allocator, &trace->threads, &trace->thread_capacity,
                          trace->thread_count + 1, sizeof *trace->threads)) {
        trace->threads[trace->thread_count++] = (struct thread){.id = id};
        *index = (uint32_t)trace->thread_count;
    }
    return index && *index ? &trace->threads[*index - 1] : NULL;
}

static bool is_alive(const struct thread *thread) {
    return thread->state != UNBORN && thread->state != DEAD;
}

static bool is_waiting(const struct thread *thread) {
    return thread->state == WAITING || thread->state == IN_SYSCALL;
}

// An event that is late is written as soon as it can be.
static void advance(struct trace *trace, int64_t time) {
    uint64_t elapsed = time > trace->start ? (uint64_t)time - (uint64_t)trace->start : 0;
    if (trace->wire.time < elapsed)
        trace->wire.time = elapsed;
}

static void declare_proc(struct trace *trace, struct thread *thread, uint64_t status) {
    struct proc *proc = &trace->procs[thread->proc - 1];
    if (proc->status_generation == trace->wire.generation)
        return;
    proc->status_generation = trace->wire.generation;
    proc->sequence = 0;
    EMIT(trace, thread, PROC_STATUS, thread->proc, status);
}

// A generation must give the status of each P and goroutine before it uses them.
static void declare(struct trace *trace, struct thread *thread) {
    if (thread->has_status)
        return;
    thread->has_status = true;
    declare_proc(trace, thread, thread->state == IN_SYSCALL ? PROC_IN_SYSCALL : PROC_RUNNING);
    EMIT(trace, thread, GO_STATUS, thread->id, thread->id, thread->state);
}

// The viewer has a row for every P up to the highest, so the lowest free one is taken.
static bool take_proc(struct trace *trace, struct thread *thread) {
    size_t index = trace->procs_taken_below;
    while (index < trace->proc_count && trace->procs[index].is_taken)
        index++;
    if (!allocator_reserve(trace->allocator, &trace->procs, &trace->proc_capacity, index + 1,
                           sizeof *trace->procs))
        return false;
    trace->proc_count += index == trace->proc_count;
    trace->procs[index].is_taken = true;
    trace->procs_taken_below = index + 1;
    thread->proc = (uint32_t)index + 1;
    declare_proc(trace, thread, PROC_IDLE);
    EMIT(trace, thread, PROC_START, thread->proc, ++trace->procs[index].sequence);
    return true;
}

// The viewer names a goroutine after its first stack. An arrow from P 0 is not drawn, which suits
// a thread whose creator is unknown.
static void create(struct trace *trace, struct thread *thread, struct thread *creator,
                   uint64_t stack) {
    if (!take_proc(trace, thread))
        return;
    uint64_t name = trace_wire_name(&trace->wire, thread->name[0] ? thread->name : "thread");
    EMIT(trace, creator, GO_CREATE, thread->id, name, stack);
    thread->state = RUNNABLE;
    thread->has_status = true;
    thread->sequence = 0;
}

static void unblock(struct trace *trace, struct thread *thread, struct thread *waker,
                    uint32_t stack) {
    declare(trace, thread);
    EMIT(trace, waker, GO_UNBLOCK, thread->id, ++thread->sequence,
         trace_wire_stack(&trace->wire, stack));
    thread->state = RUNNABLE;
}

static void end_wait(struct trace *trace, struct thread *thread) {
    if (thread->state == WAITING) {
        unblock(trace, thread, &trace->ours, thread->wait_stack);
    } else if (thread->state == IN_SYSCALL) {
        declare(trace, thread);
        EMIT(trace, thread, SYSCALL_END, 0);
        // The profiles of Go 1.22 and 1.23 see a call end only at an event that has a stack.
        EMIT(trace, thread, GO_STOP, 0, trace_wire_stack(&trace->wire, thread->wait_stack));
        thread->state = RUNNABLE;
    }
}

// Brings a thread to RUNNING from wherever it is, unless it is dead.
static bool run(struct trace *trace, struct thread *thread) {
    if (thread->state == UNBORN)
        create(trace, thread, &trace->ours, 0);
    if (!is_alive(thread))
        return false;
    declare(trace, thread);
    end_wait(trace, thread);
    if (thread->state == RUNNABLE)
        EMIT(trace, thread, GO_START, thread->id, ++thread->sequence);
    thread->state = RUNNING;
    if (thread->is_renamed)
        EMIT(trace, thread, GO_LABEL, trace_wire_string(&trace->wire, thread->name));
    thread->is_renamed = false;
    return true;
}

// As run, for records that a thread can also make in the course of a wait.
static bool appear(struct trace *trace, struct thread *thread) {
    if (!is_waiting(thread))
        return run(trace, thread);
    declare(trace, thread);
    return true;
}

static void start_wait(struct trace *trace, struct thread *thread,
                       const struct trace_record *record) {
    const struct trace_source *source = &trace->source;
    const char *reason =
        record->reason < source->reason_count ? source->reasons[record->reason] : NULL;
    uint64_t stack = trace_wire_stack(&trace->wire, record->stack);
    if (reason)
        EMIT(trace, thread, GO_BLOCK, trace_wire_string(&trace->wire, reason), stack);
    else
        EMIT(trace, thread, SYSCALL_BEGIN, ++trace->procs[thread->proc - 1].sequence, stack);
    thread->state = reason ? WAITING : IN_SYSCALL;
    thread->wait_stack = record->stack;
    thread->wait_start = record->time;
}

static void destroy(struct trace *trace, struct thread *thread) {
    EMIT(trace, thread, GO_DESTROY, 0);
    EMIT(trace, thread, PROC_STOP, 0);
    thread->state = DEAD;
    trace->procs[thread->proc - 1].is_taken = false;
    if (trace->procs_taken_below >= thread->proc)
        trace->procs_taken_below = thread->proc - 1;
}

__attribute__((format(printf, 2, 3))) static void note(struct trace *trace, const char *format,
                                                       ...) {
    struct buffer text = {.allocator = trace->wire.out->allocator};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&text, format, arguments);
    va_end(arguments);
    struct trace_wire *wire = &trace->wire;
    uint64_t stack = trace_wire_name(wire, "pprofshim notes");
    EMIT(trace, &trace->ours, GO_CREATE, OUR_ID, stack, stack);
    EMIT(trace, &trace->ours, GO_START, OUR_ID, 1);
    EMIT(trace, &trace->ours, LOG, 0, trace_wire_string(wire, "pprofshim"),
         trace_wire_string(wire, buffer_text(&text)), stack);
    EMIT(trace, &trace->ours, GO_DESTROY, 0);
}

// Writes what a wake or a create did to other threads.
static void cause(struct trace *trace, struct thread *thread, const struct trace_record *records,
                  const struct trace_link *links, size_t index) {
    const struct trace_record *record = &records[index];
    for (uint32_t number = links[index].next; number; number = links[number - 1].next) {
        struct thread *other = find_thread(trace, records[number - 1].thread);
        if (!other)
            continue;
        if (record->kind != TRACE_CREATE) {
            if (other->state == WAITING && appear(trace, thread))
                unblock(trace, other, thread, record->stack);
        } else if (!is_alive(other) && run(trace, thread)) {
            create(trace, other, thread, trace_wire_stack(&trace->wire, record->stack));
        }
    }
}

static void rename_thread(struct thread *thread, const char name[TRACE_NAME_SIZE]) {
    if (!name[0] || strncmp(thread->name, name, TRACE_NAME_SIZE) == 0)
        return;
    memcpy(thread->name, name, TRACE_NAME_SIZE);
    thread->is_renamed = is_alive(thread);
}

// What the thread did next is unknown, and a wait left open would be counted too long.
static void lose(struct trace *trace, struct thread *thread, uint64_t count) {
    if (!thread) {
        note(trace, "Lost %" PRIu64 " events: the buffers were full.", count);
        return;
    }
    note(trace, "Lost %" PRIu64 " events of thread %" PRIu32 ": its buffer was full.", count,
         thread->id);
    run(trace, thread);
}

static void write_record(struct trace *trace, const struct trace_record *records,
                         const struct trace_link *links, size_t index) {
    const struct trace_record *record = &records[index];
    struct thread *thread = find_thread(trace, record->thread);
    advance(trace, record->time);
    if (record->kind == TRACE_HEAP)
        EMIT(trace, &trace->ours, HEAP, record->object);
    if (record->kind == TRACE_LOST)
        lose(trace, thread, record->object);
    if (!thread)
        return;
    switch (record->kind) {
    case TRACE_NAME:
        rename_thread(thread, record->name);
        if (thread->state == UNBORN || thread->state == RUNNING)
            run(trace, thread);
        break;
    case TRACE_START:
        if (thread->state == DEAD)
            thread->state = UNBORN;
        run(trace, thread);
        break;
    case TRACE_EXIT:
        if (run(trace, thread))
            destroy(trace, thread);
        break;
    case TRACE_WAIT:
        if (is_waiting(thread) && record->time <= thread->wait_start)
            break;
        if (run(trace, thread) && !links[index].is_left_out)
            start_wait(trace, thread, record);
        break;
    case TRACE_RESUME:
        run(trace, thread);
        break;
    case TRACE_CREATE:
    case TRACE_WAKE_ONE:
    case TRACE_WAKE_ALL:
        cause(trace, thread, records, links, index);
        break;
    case TRACE_SAMPLE:
        if (appear(trace, thread))
            trace_wire_sample(&trace->wire, thread->id, thread->proc,
                              trace_wire_stack(&trace->wire, record->stack));
        break;
    default:
        break;
    }
}

// A new thread is usually named a moment after it starts, and is shown under that name.
static void meet_threads(struct trace *trace, const struct trace_generation *generation) {
    for (size_t i = 0; i < generation->count; i++) {
        const struct trace_record *record = &generation->records[i];
        struct thread *thread = add_thread(trace, record->thread);
        if (thread)
            thread->has_records = true;
        if (thread && record->kind == TRACE_NAME && !thread->name[0])
            rename_thread(thread, record->name);
        allocator_pace_at(trace->allocator, i);
    }
}

// Flushes every thread, and keeps the living for the next generation.
static void retire_threads(struct trace *trace) {
    size_t kept = 0;
    table_clear(&trace->indexes);
    for (size_t i = 0; i < trace->thread_count; i++) {
        struct thread old = trace->threads[i];
        trace_wire_flush(&trace->wire, &old.batch, old.id);
        old.has_records = old.has_status = false;
        old.sequence = 0;
        old.batch = (struct trace_batch){0};
        uint32_t *index = is_alive(&old) ? table_put(&trace->indexes, old.id) : NULL;
        if (index) {
            trace->threads[kept++] = old;
            *index = (uint32_t)kept;
        }
    }
    trace->thread_count = kept;
}

void trace_write(struct buffer *out, struct trace *trace, struct trace_generation *generation) {
    struct trace_omission omission;
    const struct trace_link *links = trace_pair(out->allocator, generation, &omission);
    if (!links)
        return;
    meet_threads(trace, generation);
    trace_wire_start(&trace->wire, out, trace->wire.generation + 1, trace->wire.time);
    trace->ours.batch = (struct trace_batch){0};
    EMIT(trace, &trace->ours, PROC_STATUS, 0, PROC_RUNNING);
    for (size_t i = 0; i < generation->note_count; i++)
        note(trace, "%s", generation->notes[i]);
    if (omission.waits)
        note(trace,
             "Too many waits to show: left out the shortest %zu of %zu, of up to %" PRId64
             " us each and %" PRId64 " us in all.",
             omission.waits, omission.waits + generation->waits, omission.longest / 1000 + 1,
             omission.total / 1000);

    for (size_t i = 0; i < generation->used; i++) {
        write_record(trace, generation->records, links, i);
        allocator_pace_at(out->allocator, i);
    }

    advance(trace, generation->end);
    for (size_t i = 0; i < trace->thread_count; i++) {
        struct thread *thread = &trace->threads[i];
        if (generation->lists_all_threads && !thread->has_records && run(trace, thread))
            destroy(trace, thread);
        if (generation->is_last)
            end_wait(trace, thread);
    }
    // The trace lasts until its last event, even if nothing happened.
    EMIT(trace, &trace->ours, PROC_STATUS, 0, PROC_RUNNING);
    // The viewer draws a counter only up to its last change. These change the heap's and the
    // threads'.
    if (generation->is_last) {
        EMIT(trace, &trace->ours, HEAP_GOAL, 1);
        EMIT(trace, &trace->ours, PROC_STOP, 0);
    }
    trace_wire_flush(&trace->wire, &trace->ours.batch, OUR_ID);
    retire_threads(trace);
    trace_wire_finish(&trace->wire, &trace->source);
}
