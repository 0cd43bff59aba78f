#include "shim/base/caveats.h"

#include <stdatomic.h>

static _Atomic(const char *) sentences[CAVEAT_TOPICS][CAVEATS_PER_TOPIC];

void caveats_add(enum caveat_topic topic, const char *sentence) {
    for (size_t i = 0; i < CAVEATS_PER_TOPIC; i++) {
        const char *found = sentences[topic][i];
        if ((!found && atomic_compare_exchange_strong(&sentences[topic][i], &found, sentence)) ||
            found == sentence)
            return;
    }
}

const char *caveats_get(enum caveat_topic topic, size_t index) {
    return index < CAVEATS_PER_TOPIC ? sentences[topic][index] : NULL;
}
