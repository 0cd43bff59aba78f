// Keeps the dynamic loader's locks busy, or holds them for good.
// build: -rdynamic

#include <link.h>
#include <semaphore.h>

#include "tests/hosts/hazards/hazard.h"

static void load_and_unload(void) {
    hazard_visit(hazard_arguments[2]);
}

static int work_in_callback(struct dl_phdr_info *module, size_t size, void *step) {
    (void)module, (void)size;
    ((hazard_step)step)();
    return 0;
}

static void list_modules(void) {
    dl_iterate_phdr(work_in_callback, hazard_work);
    usleep(100);
}

// Each of these is the process's first such call, so a hook that looks it up now will hang.
static void *use_libc(void *unused) {
    sem_t semaphore;
    CHECK(sem_init(&semaphore, 0, 1) == 0 && sem_wait(&semaphore) == 0);
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    CHECK(pthread_rwlock_wrlock(&lock) == 0 && pthread_rwlock_unlock(&lock) == 0);
    void *block = aligned_alloc(64, 640);
    KEEP(block);
    free(block);
    CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0);
    CHECK(usleep(1) == 0);
    hazard_repeat(hazard_work);
    return unused;
}

static void wait_for_a_thread(void) {
    hazard_join(hazard_spawn(use_libc, NULL));
}

void host_on_plugin_load(void) {
    if (hazard_is("held_by_constructor"))
        wait_for_a_thread();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("dlopen"))
        hazard_repeat_beside(hazard_work, load_and_unload, load_and_unload);
    else if (hazard_is("iterate"))
        hazard_repeat_beside(load_and_unload, list_modules, list_modules);
    else if (hazard_is("held_by_callback"))
        dl_iterate_phdr(work_in_callback, wait_for_a_thread);
    else
        load_and_unload();
    return hazard_end();
}
