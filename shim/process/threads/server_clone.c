#include "shim/process/threads/server_clone.h"

#include "shim/base/futex.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/base/real.h"
#include "shim/process/imports.h"
#include "shim/process/self.h"

#include <locale.h>
#include <sched.h>
#include <stdlib.h>

// Tasks have stacks of their own, so this is small.
#define STACK_SIZE (128 * KIB)

// More than libc's record of a thread, and than the thread-local variables of libc or of ours.
#define MARGIN (16 * KIB)

#define FLAGS                                                                                      \
    (CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS |           \
     CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

// One mapping holds the stack and then the thread's storage, which each thread leaves to the next.
// Processors differ in what they put on which side of the thread pointer, so the storage reaches
// equally far on both.
static struct {
    char *start;
    size_t reach;
    const char *first_contents; // NULL for zeros
    bool is_inherited;          // a copy of what the parent's thread was using as it forked
} storage;

// The thread's id, which the kernel clears as it ends.
static _Atomic int own_id_word, *id_word = &own_id_word;

static locale_t c_locale;
static void (*body)(void);

static char *thread_pointer(void) {
    return storage.start + storage.reach;
}

static bool map_storage(size_t reach) {
    storage.reach = (reach + MARGIN + pages_size() - 1) & -pages_size();
    char *stack = pages_map_stack(STACK_SIZE + 2 * storage.reach, PAGES_INHERITED);
    storage.start = stack ? stack + STACK_SIZE : NULL;
    return stack;
}

// A thread-local variable lies at the same distance from every thread's pointer.
static size_t reach_of_variables(void) {
    intptr_t pointer = (intptr_t)arch_thread_pointer();
    long ours = labs((intptr_t)&local - pointer), libcs = labs((intptr_t)&errno - pointer);
    return (size_t)(ours > libcs ? ours : libcs);
}

// glibc has no public way. These are what its pthread_create, sanitizers and debuggers use.
bool server_clone_prepare_for_libraries(void) {
    void (*measure)(size_t * size, size_t * alignment) =
        (void (*)(size_t *, size_t *))libc_next("_dl_get_tls_static_info");
    void *(*set_up)(void *thread_pointer) = (void *(*)(void *))libc_next("_dl_allocate_tls");
    const struct { uint32_t bits, count, offset; } *id_field = libc_next("_thread_db_pthread_tid");
    while (dlerror())
        ;
    if (!measure || !set_up || !id_field)
        return false;
    size_t size, alignment;
    measure(&size, &alignment);
    char *copy = map_storage(size) ? pages_map(2 * storage.reach, PAGES_INHERITED) : NULL;
    if (!copy || !set_up(thread_pointer()))
        return false;
    storage.first_contents = memcpy(copy, storage.start, 2 * storage.reach);
    intptr_t to_record = (intptr_t)pthread_self() - (intptr_t)arch_thread_pointer();
    id_word = (_Atomic int *)(thread_pointer() + to_record + id_field->offset);
    return true;
}

static void enter(void) {
    local.in_shim = true;
    real_use_early_memory(true);
    uselocale(c_locale); // which also sets up the tables of <ctype.h>
    body();
}

pid_t server_clone_start(void (*function)(void), bool copies_table) {
    if (!c_locale) {
        imports_bind_to_libc();
        c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    }
    if (!storage.start && !map_storage(reach_of_variables()))
        return 0;
    if (storage.is_inherited && storage.first_contents)
        memcpy(storage.start, storage.first_contents, 2 * storage.reach);
    else if (storage.is_inherited)
        pages_discard(storage.start, 2 * storage.reach);
    storage.is_inherited = false;
    arch_prepare_thread(thread_pointer());
    body = function;
    long id = arch_clone(FLAGS | (copies_table ? 0 : CLONE_FILES), storage.start, id_word,
                         thread_pointer(), enter);
    return id > 0 ? (pid_t)id : 0;
}

bool server_clone_is_alive(void) {
    return *id_word != 0;
}

void server_clone_join(pid_t id) {
    // The kernel's wake is not a private one.
    for (int word; (word = *id_word);)
        KERNEL(futex, id_word, FUTEX_OPERATION_WAIT, word, NULL);
    // That wake comes while the kernel still counts the thread. A tracer can make that last.
    for (int64_t deadline = clock_now() + SECOND;
         KERNEL(tgkill, self.id, id, 0) == 0 && clock_now() < deadline;)
        futex_nap(10 * MICROSECOND);
}

void server_clone_after_fork(void) {
    storage.is_inherited = true;
}
