#include "shim/server/openssl.h"

#include "shim/base/io/task.h"
#include "shim/process/gate.h"
#include "shim/process/threads/server_clone.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

// OpenSSL 3.0 takes six of pthread's keys, and a provider may take more.
enum { KEYS_RESERVED = 12 };
enum { MALLOPT_ARENA_MAX = -8 };
// Forking a host of many gigabytes takes a second or two.
#define FORK_TIMEOUT (10 * SECOND)

struct openssl openssl;
static SERVER_STATE struct local_outside outside;

static const char *open_library(void **library) {
#ifdef __GLIBC__
    // Before this a second libpthread would come along, and take over the first one's signals.
    if (strverscmp(gnu_get_libc_version(), "2.34") >= 0) {
        *library = dlmopen(LM_ID_NEWLM, "libssl.so.3", RTLD_NOW);
        return *library ? NULL : dlerror();
    }
#endif
    *library = NULL;
    return "it can be kept apart from the host's only on glibc 2.34 or later";
}

static const char *find_functions(void *library) {
#define OPENSSL_ROW(result, name, parameters) {#name, (void **)&openssl.name},
    static const struct {
        const char *name;
        void **function;
    } rows[] = {OPENSSL_FUNCTIONS(OPENSSL_ROW)};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (!(*rows[i].function = dlsym(library, rows[i].name)))
            return dlerror();
    return NULL;
}

// Each libc numbers pthread keys from 0, yet both keep the values in the same slots of a thread. So
// we use up all keys of OpenSSL's libc, and free there only those that we have reserved in the
// host's.
static const char *reserve_keys(void) {
    pthread_key_t key;
    for (int i = 0; i < PTHREAD_KEYS_MAX; i++)
        openssl.pthread_key_create(&key, NULL);
    for (int i = 0; i < KEYS_RESERVED; i++) {
        // Past this the slots lie on the heap, and one libc would free what the other allocated.
        enum { KEYS_IN_THREAD = 32 };
        if (pthread_key_create(&key, NULL) != 0 || key >= KEYS_IN_THREAD)
            return "the host has taken too many pthread keys";
        openssl.pthread_key_delete(key);
    }
    return NULL;
}

const char *openssl_load(void) {
    void *library;
    const char *error;
    if ((error = open_library(&library)) || (error = find_functions(library)) ||
        (error = reserve_keys()))
        return error;
    if (!server_clone_prepare_for_libraries())
        return "this glibc can't set up a thread for it";
    // Or the server thread of each forked child would get an arena of its own.
    openssl.mallopt(MALLOPT_ARENA_MAX, 1);
    // The server may still be answering while the host exits.
    return openssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) ? NULL : "it did not start";
}

bool openssl_enter(void) {
    for (int64_t deadline = clock_now() + FORK_TIMEOUT; !gate_enter(GATE_FORK, &outside);) {
        if (clock_now() >= deadline)
            return false;
        task_pause(clock_now() + MILLISECOND);
    }
    // Its libc did not see this thread start, and so has not set up the tables of <ctype.h>.
    openssl.uselocale(LC_GLOBAL_LOCALE);
    openssl.ERR_clear_error();
    return true;
}

void openssl_leave(void) {
    gate_leave(GATE_FORK, outside);
}
