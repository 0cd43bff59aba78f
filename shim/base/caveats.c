#include "shim/base/caveats.h"

#include <stdatomic.h>

static _Atomic(const char *) warnings[WARNINGS_MAX];

void warnings_add(const char *sentence) {
    for (size_t i = 0; i < WARNINGS_MAX; i++)
        if (warnings[i] == sentence)
            return;
    for (size_t i = 0; i < WARNINGS_MAX; i++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&warnings[i], &found, sentence) || found == sentence)
            return;
    }
}

void warnings_remove(const char *sentence) {
    for (size_t i = 0; i < WARNINGS_MAX; i++) {
        const char *expected = sentence;
        atomic_compare_exchange_strong(&warnings[i], &expected, NULL);
    }
}

size_t warnings_list(const char *sentences[WARNINGS_MAX]) {
    size_t count = 0;
    for (size_t i = 0; i < WARNINGS_MAX; i++)
        count += (sentences[count] = warnings[i]) != NULL;
    return count;
}
