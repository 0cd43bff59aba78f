#include "shim/profiles/memory/heap_count.h"

#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/process/threads/threads.h"
#include "shim/support/poisson.h"

// Besides those of the live threads.
static _Atomic uint64_t other_bytes, other_new_bytes;
static _Atomic uint64_t variance; // in square KiB
static _Atomic bool has_own_new;

// Sums wrap around, so the parts need not be positive.
static uint64_t counted_by(const struct local *thread) {
    uint64_t bytes = __atomic_load_n(&thread->heap_bytes, __ATOMIC_RELAXED);
    for (size_t index = 0; index < LOCAL_HEAP_CLASSES; index++)
        bytes -= __atomic_load_n(&thread->heap_gaps[index].countdown, __ATOMIC_RELAXED);
    return bytes;
}

uint64_t heap_count_of_this_thread(void) {
    return counted_by(&local);
}

struct heap_count heap_count_read(void) {
    uint64_t bytes = other_bytes, new_bytes = other_new_bytes;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (!threads_pin(thread))
            continue;
        // If we missed a thread's end, its storage may be gone.
        if (thread->local && clock_cpu(clock_of_thread(thread->id)) >= 0) {
            bytes += counted_by(thread->local);
            new_bytes += __atomic_load_n(&thread->local->new_bytes, __ATOMIC_RELAXED);
        }
        threads_unpin(thread);
    }
    return (struct heap_count){(int64_t)(has_own_new ? bytes : bytes - new_bytes),
                               (int64_t)(poisson_square_root((double)variance) * KIB)};
}

void heap_count_weigh(int64_t bytes, double weight) {
    double kibibytes = (double)bytes / KIB;
    other_bytes += (uint64_t)((double)bytes * (weight - 1));
    variance += (uint64_t)(kibibytes * kibibytes * weight * (weight - 1));
}

void heap_count_note_nested(size_t size, double weight) {
    double kibibytes = (double)size / KIB;
    other_bytes -= (uint64_t)((double)size * weight);
    variance += (uint64_t)(kibibytes * kibibytes * weight * (weight - 1));
}

void heap_count_discard(size_t left) {
    other_bytes -= left;
}

void heap_count_note_own_new(void) {
    if (!has_own_new)
        has_own_new = true;
}

bool heap_count_has_own_new(void) {
    return has_own_new;
}

void heap_count_thread_exiting(void) {
    other_bytes += counted_by(&local);
    other_new_bytes += local.new_bytes;
}

void heap_count_after_fork(void) {
    other_bytes = other_new_bytes = variance = local.new_bytes = 0;
    local.heap_bytes -= counted_by(&local);
}
