#include "shim/profiles/cpu/unasked.h"

#include "shim/base/config/settings.h"
#include "shim/process/preflight.h"
#include "shim/process/signals/signal.h"

#include <stdio.h>

const char *unasked_obstacle(void) {
    if (preflight_forbidden_call(CALL_FOR_TIMERS))
        return "a seccomp filter may forbid timers";
    if (signal_ticks_interrupt)
        return "on this kernel a sample could cut a system call short";
    return NULL;
}

int64_t unasked_review_history_hz(void) {
    if (!settings.is_history_hz_given)
        settings.history_hz = unasked_obstacle() ? 0 : SETTINGS_DEFAULT_HISTORY_HZ;
    return settings.history_hz;
}

const char *unasked_history_caveat(void) {
    static SERVER_STATE char sentence[256];
    const char *obstacle =
        settings.history && !settings.is_history_hz_given ? unasked_obstacle() : NULL;
    if (!obstacle)
        return NULL;
    snprintf(sentence, sizeof sentence, "Past CPU samples are not kept, since %s.%s", obstacle,
             preflight_forbidden_call(CALL_FOR_TIMERS)
                 ? ""
                 : " Set PPROF_HISTORY_HZ=19 to keep them anyway.");
    return sentence;
}
