// Has malloc linked into the executable, where no preloaded library comes before it.
// build: -fno-builtin

#include "tests/hosts/hazards/hazard.h"

enum { HEADER = 16, CHEAP_KEYS = 32 };

// The size lies before each block, and freed blocks wait on a list for their power of two.
static void *free_lists[64];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_forked;

static size_t *order_of(void *block) {
    return (size_t *)((char *)block - HEADER);
}

void *malloc(size_t size) {
    size_t order = 64 - __builtin_clzl(size | 15);
    CHECK(pthread_mutex_lock(&lock) == 0);
    void *block = free_lists[order];
    if (block)
        free_lists[order] = *(void **)block;
    else
        block = hazard_map(HEADER + ((size_t)1 << order), PROT_READ | PROT_WRITE) + HEADER;
    CHECK(pthread_mutex_unlock(&lock) == 0);
    *order_of(block) = order;
    return block;
}

void free(void *block) {
    if (!block)
        return;
    CHECK(pthread_mutex_lock(&lock) == 0);
    *(void **)block = free_lists[*order_of(block)];
    free_lists[*order_of(block)] = block;
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

void *calloc(size_t count, size_t size) {
    return memset(malloc(count * size), 0, count * size);
}

void *realloc(void *block, size_t size) {
    void *moved = malloc(size);
    if (block) {
        size_t held = (size_t)1 << *order_of(block);
        memcpy(moved, block, held < size ? held : size);
        free(block);
    }
    return moved;
}

// Like tcmalloc, this allocator has no fork handlers, so its lock may be held for ever in a child.
// Holding it ourselves makes that certain.
static void fork_without_allocating(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(pthread_mutex_unlock(&lock) == 0 && hazard_wait(child) == 0);
    hazard_work();
}

static void take_lock(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
}

static void give_lock(void) {
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

static void fork_and_wait(union sigval unused) {
    (void)unused;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    STORE(has_forked, true);
}

// Here the allocator has fork handlers, and in a child they run after any that were there before.
static void fork_from_a_thread_of_libc(void) {
    CHECK(pthread_atfork(take_lock, give_lock, give_lock) == 0);
    hazard_spawn_through_libc(fork_and_wait);
    while (!LOAD(has_forked))
        usleep(1000);
}

// For any later key, libc allocates when a thread first sets its value.
static void use_up_cheap_keys(int count, char **arguments) {
    (void)count;
    hazard_arguments = arguments;
    for (pthread_key_t key = 0; hazard_is("late_key") && key < CHEAP_KEYS;)
        CHECK(pthread_key_create(&key, NULL) == 0);
}
__attribute__((section(".preinit_array"), used)) static __auto_type preinit = use_up_cheap_keys;

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("late_key"))
        fork_from_a_thread_of_libc();
    hazard_repeat_beside(hazard_is("fork") ? fork_without_allocating : hazard_work, hazard_allocate,
                         hazard_work);
    return hazard_end();
}
