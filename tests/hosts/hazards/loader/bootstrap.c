// Uses libc before any preloaded library's constructor has run, and keeps what it allocated.
// build: -rdynamic

#include <malloc.h>

#include "tests/hosts/hazards/hazard.h"

static char *early[4096];
static int early_count;
static pthread_mutex_t early_lock = PTHREAD_MUTEX_INITIALIZER;

static void keep(char *block) {
    CHECK(block && early_count < COUNT(early));
    early[early_count++] = memcpy(block, "early", 6);
}

static void allocate_and_lock(void) {
    CHECK(pthread_mutex_lock(&early_lock) == 0);
    char *zeroed = calloc(4, 8);
    CHECK(zeroed && zeroed[31] == 0);
    keep(zeroed);
    keep(realloc(malloc(8), 48));
    char *aligned = memalign(128, 16);
    KEEP(aligned);
    CHECK((uintptr_t)aligned % 128 == 0);
    keep(aligned);
    CHECK(pthread_mutex_unlock(&early_lock) == 0);
}

#ifdef IN_DLSYM
// Older versions of glibc allocate in dlsym. The tail call keeps the meaning of RTLD_NEXT.
void *dlsym(void *library, const char *name) {
    static void *(*next)(void *, const char *);
    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    keep(calloc(1, 32));
    keep(realloc(malloc(8), 24));
    return next(library, name);
}
#else
static pthread_t early_thread;

static void start_early(void) {
    allocate_and_lock();
    keep(malloc(8 << 20));
    hazard_handle(SIGUSR1, SIG_IGN, 0);
    CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0 && usleep(1) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    early_thread = hazard_spawn(hazard_loop, hazard_work);
}
#endif

#if defined IN_PREINIT
__attribute__((section(".preinit_array"), used)) static hazard_step preinit = start_early;
#elif defined IN_CONSTRUCTOR
void host_on_plugin_load(void) {
    start_early();
}
#endif

int main(int count, char **arguments) {
    hazard_find(RTLD_DEFAULT, "malloc");
    allocate_and_lock();
    hazard_begin(count, arguments);
    for (int index = 0; index < early_count; index++) {
        CHECK(malloc_usable_size(early[index]) >= 6);
        char *block = index % 3 ? realloc(early[index], 5000) : early[index];
        CHECK(block && strcmp(block, "early") == 0);
        free(block);
    }
    return hazard_work_to_the_end();
}
