#include "shim/base/config/settings.h"

#include "shim/base/clock.h"
#include "shim/base/config/value.h"
#include "shim/base/io/log.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_VALUE = 4096 };

struct settings settings;

static bool parse_fraction(const char *text, int64_t *number) {
    return value_switch(text, number) || value_count(text, number);
}

static bool parse_block_rate(const char *text, int64_t *number) {
    return value_duration(text, 1, number);
}

// A bare 3.600 may be an hour, and nobody sets one of these to the millisecond.
static bool parse_interval(const char *text, int64_t *number) {
    if (!text[strspn(text, "0123456789.")] && *value_doubt(text))
        return false;
    return value_duration(text, SECOND, number) && (*number == 0 || *number >= SECOND);
}

// A bare number is in milliseconds. The clock that times a loop's turns is no finer than a tick.
static bool parse_stall(const char *text, int64_t *number) {
    return value_duration(text, MILLISECOND, number) &&
           (*number == 0 || *number >= 10 * MILLISECOND);
}

static bool parse_dump_at(const char *text, int64_t *number) {
    int64_t share = 0;
    // Refuse a bare "80": it is probably 80%, and as bytes it would be crossed at once.
    if (!text[strspn(text, "0123456789")] && value_count(text, &share) && share > 1 && share <= 100)
        return false;
    if (!value_percentage(text, &share))
        return value_size(text, number);
    *number = -share;
    return share <= SETTINGS_WHOLE;
}

// A bare number is in percent. One such as 0.02 is refused, since it may well mean 2%, and so is
// 0%, which would mean no limit.
static bool parse_budget(const char *text, int64_t *number) {
    enum { ONE_PERCENT = SETTINGS_WHOLE / 100 };
    char with_sign[32];
    if (value_switch(text, number)) {
        *number *= ONE_PERCENT;
        return true;
    }
    if (value_percentage(text, number))
        return *number > 0;
    return (size_t)snprintf(with_sign, sizeof with_sign, "%s%%", text) < sizeof with_sign &&
           value_percentage(with_sign, number) && *number > ONE_PERCENT / 10;
}

static bool parse_stack_depth(const char *text, int64_t *number) {
    if (!value_count(text, number) || *number == 0)
        return false;
    *number = *number < SETTINGS_MIN_STACK_DEPTH ? SETTINGS_MIN_STACK_DEPTH : *number;
    return true;
}

static bool parse_log(const char *text, int64_t *number) {
    int64_t is_on = true;
    bool is_error = strcasecmp(text, "error") == 0;
    bool is_known = is_error || strcasecmp(text, "info") == 0 || value_switch(text, &is_on);
    *number = is_error ? LOG_LEVEL_ERROR : is_on ? LOG_LEVEL_INFO : LOG_LEVEL_OFF;
    return is_known;
}

static bool parse_switch(const char *text, int64_t *number) {
    *number = SETTINGS_AUTO;
    return strcasecmp(text, "auto") == 0 || value_switch(text, number);
}

static bool parse_summary(const char *text, int64_t *number) {
    *number = strncmp(text, SETTINGS_SUMMARY_LINK, strlen(SETTINGS_SUMMARY_LINK)) == 0;
    return *number || value_switch(text, number);
}

bool settings_parse_frames(const char *text, int64_t *keeps_all) {
    *keeps_all = strcasecmp(text, "all") == 0;
    return *keeps_all || strcasecmp(text, "own") == 0;
}

const struct setting settings_table[] = {
    {"PPROF_ADDR", "addr", "127.0.0.1:6060", .text = &settings.address_text},
    {"PPROF_CPU_HZ", "cpu_hz", "100", NULL, &settings.cpu_hz, value_count, SETTINGS_MAX_HZ,
     "a whole number of samples a second, from 1 to 10000, or 0 for off", .is_live = true},
    {"PPROF_HEAP_RATE", "heap_rate", "512KiB", NULL, &settings.heap_rate, value_size, 64 * GIB,
     "a size up to 64GiB, such as 4096, 512k or 1MiB, or 0 for off", true,
     &settings.is_heap_rate_given},
    {"PPROF_MUTEX_FRACTION", "mutex_fraction", "1", NULL, &settings.mutex_fraction, parse_fraction,
     1000000000, "a whole number N to keep one event in N, or 0 for off", true,
     &settings.is_mutex_fraction_given},
    {"PPROF_BLOCK_RATE", "block_rate", "10us", NULL, &settings.block_rate, parse_block_rate,
     60 * MINUTE, "a time up to 1h, such as 10us or 1ms, a number of nanoseconds, or 0 for off",
     true, &settings.is_block_rate_given},
    {"PPROF_BUDGET", "budget", "1%", NULL, &settings.budget, parse_budget, SETTINGS_WHOLE,
     "a share from 0.01% to 100%, such as 2%, or off", .is_live = false},
    {"PPROF_SIGNAL", "signal", "SIGVTALRM", NULL, &settings.signal, value_signal, INT64_MAX,
     "a spare signal's name or number, such as SIGPROF, SIGUSR2, SIGRTMIN+3 or 40",
     .is_live = false},
    {"PPROF_SIGQUIT", "sigquit", "off", NULL, &settings.sigquit, value_switch, INT64_MAX,
     "on or off", .is_live = false},
    {"PPROF_EXCLUDE", "exclude", .text = &settings.exclude},
    {"PPROF_DIR", "dir", .text = &settings.directory},
    {"PPROF_INTERVAL", "interval", "off", NULL, &settings.interval, parse_interval, 1440 * MINUTE,
     "a time from 1s to 24h, such as 30s or 2m", .is_live = false},
    {"PPROF_DUMP_AT", "dump_at", "off", NULL, &settings.dump_at, parse_dump_at, INT64_MAX,
     "a size such as 512MiB, or a share of the memory limit such as 80%", .is_live = false},
    {"PPROF_TOKEN", NULL, .text = &settings.token},
    {"PPROF_TOKEN_FILE", NULL, .text = &settings.token_file},
    {"PPROF_TLS_CERT", NULL, .text = &settings.tls_cert},
    {"PPROF_TLS_KEY", NULL, .text = &settings.tls_key},
    {"PPROF_LOG", "log", "error", NULL, &settings.log, parse_log, INT64_MAX, "off, error or info",
     .is_live = false},
    {"PPROF_STACK_DEPTH", "stack_depth", "256", NULL, &settings.stack_depth, parse_stack_depth,
     SETTINGS_MAX_STACK_DEPTH, "a number of frames from 1 to 4096", .is_live = false},
    {"PPROF_HISTORY", "history", "1h", NULL, &settings.history, parse_interval, 1440 * MINUTE,
     "a time from 1s to 24h, such as 30m, or 0 for off", .is_live = false},
    {"PPROF_HISTORY_HZ", "history_hz", "19", NULL, &settings.history_hz, value_count,
     SETTINGS_MAX_HZ, "a whole number of samples a second, such as 19, or 0 for off", true,
     &settings.is_history_hz_given},
    {"PPROF_DIR_LIMIT", "dir_limit", "off", NULL, &settings.dir_limit, value_size, INT64_MAX,
     "a size such as 500MiB", .is_live = false},
    {"PPROF_RUNTIMES", "runtimes", "on", NULL, &settings.runtimes, value_switch, INT64_MAX,
     "on or off", .is_live = false},
    {"PPROF_PATCH", "patch", "on", NULL, &settings.patch, value_switch, INT64_MAX, "on or off",
     .is_live = false},
    {"PPROF_JS_HEAP", "js_heap", "auto", NULL, &settings.js_heap, parse_switch, INT64_MAX,
     "auto, on or off", .is_live = false},
    {"PPROF_PERF", "perf", "auto", NULL, &settings.perf, parse_switch, INT64_MAX, "auto, on or off",
     .is_live = false},
    {"PPROF_HOSTS", "hosts", .text = &settings.hosts},
    {"PPROF_FRAMES", "frames", "own", NULL, &settings.keeps_all_frames, settings_parse_frames,
     INT64_MAX, "own or all", .is_live = false},
    {"PPROF_STALL", "stall", "100ms", NULL, &settings.stall, parse_stall, 60 * MINUTE,
     "a time from 10ms to 1h, such as 250ms or 2s, or 0 for off", .is_live = false},
    {"PPROF_SUMMARY", "summary", "off", NULL, &settings.summary, parse_summary, INT64_MAX,
     "on or off", .is_live = false},
    {0},
};

// The host may overwrite its environment, so we keep copies: one of each value, and another of each
// path that expand_home has changed.
enum { HOME_PATHS = 4 };
static SPARSE char copies[(COUNT_OF(settings_table) + HOME_PATHS) * (LONGEST_VALUE + 1)];
static size_t copies_used;

// NULL if it is too long.
static char *copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    if (size > LONGEST_VALUE + 1 || size > sizeof copies - copies_used)
        return NULL;
    copies_used += size;
    return memcpy(copies + copies_used - size, text, size);
}

bool settings_parse(const struct setting *setting, const char *text, int64_t *number) {
    int64_t value = 0;
    if (!setting->parse(text, &value) || value > setting->most)
        return false;
    *number = value;
    return true;
}

// The trimmed value, or NULL if it is unset or unusable. Empty is unset, except for a token.
static const char *copy_value(const struct setting *setting) {
    const char *given = getenv(setting->variable);
    if (!given)
        return NULL;
    char *copy = copy_text(given);
    if (!copy) {
        log_error("%s is not used: it is over %d bytes", setting->variable, LONGEST_VALUE);
        settings.has_bad_guard |= !setting->key || setting->text == &settings.address_text;
        return NULL;
    }
    copy = value_trim(copy);
    bool is_token = setting->text == &settings.token || setting->text == &settings.token_file;
    return *copy || is_token ? copy : NULL;
}

void settings_give(const struct setting *setting, int64_t number) {
    if (setting->is_given)
        *setting->is_given = true;
    *setting->number = number;
}

static void load_number(const struct setting *setting, const char *value) {
    int64_t number = 0;
    if (value && settings_parse(setting, value, &number))
        return settings_give(setting, number);
    if (value)
        log_error("%s=\"%.100s\" is not understood: %sgive %s; using %s", setting->variable, value,
                  value_doubt(value), setting->accepted, setting->default_text);
    setting->parse(setting->default_text, &number);
    *setting->number = number;
}

// No shell reads an env file or a unit, so "~/" arrives as it was typed.
static void expand_home(const char **path) {
    const char *home = getenv("HOME");
    if (!*path || strncmp(*path, "~/", 2) != 0 || !home || *home != '/')
        return;
    char whole[LONGEST_VALUE + 1];
    bool fits = (size_t)snprintf(whole, sizeof whole, "%s%s", home, *path + 1) < sizeof whole;
    const char *copy = fits ? copy_text(whole) : NULL;
    if (copy)
        *path = copy;
}

void settings_load(void) {
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        const char *value = copy_value(setting);
        if (setting->text == &settings.address_text)
            settings.has_default_address = !value;
        if (setting->text)
            *setting->text = value ? value : setting->default_text;
        else
            load_number(setting, value);
    }
    expand_home(&settings.directory);
    expand_home(&settings.token_file);
    expand_home(&settings.tls_cert);
    expand_home(&settings.tls_key);
    if (!address_parse(settings.address_text, &settings.address)) {
        settings.address.kind = ADDRESS_OFF;
        log_error("PPROF_ADDR=\"%.100s\" is not understood: give host:port, [::1]:port, :port, a "
                  "port up to 65535, unix:PATH or off; not serving",
                  settings.address_text);
    } else if (strncasecmp(settings.address_text, "https:", strlen("https:")) == 0 &&
               !settings.tls_cert && !settings.tls_key) {
        log_error("PPROF_ADDR says https, which needs PPROF_TLS_CERT and PPROF_TLS_KEY; serving "
                  "plain http");
    }
    if (settings.exclude && strchr(settings.exclude, '/'))
        log_error("PPROF_EXCLUDE=\"%.100s\" has a path, which matches nothing: give program names",
                  settings.exclude);
    if (!settings.directory && (settings.interval || settings.dump_at || settings.dir_limit))
        log_error("%s needs PPROF_DIR, the directory to write to",
                  settings.interval  ? "PPROF_INTERVAL"
                  : settings.dump_at ? "PPROF_DUMP_AT"
                                     : "PPROF_DIR_LIMIT");
}

static bool is_listed(const char *program, const char *separators) {
    for (const char *next = settings.exclude; next && *next; next += *next != '\0') {
        char glob[LONGEST_VALUE + 1] = "";
        size_t length = strcspn(next, separators);
        memcpy(glob, next, length);
        if (length > 0 && fnmatch(value_trim(glob), program, FNM_CASEFOLD) == 0)
            return true;
        next += length;
    }
    return false;
}

// A name may have a space in it, and a list may be typed as `sh bash`, `sh;bash` or `"sh","bash"`.
bool settings_exclude(const char *program) {
    bool has_spaces_only = settings.exclude && !strpbrk(settings.exclude, ",;");
    // In a container it inherits LD_PRELOAD, and would show in the profiles that it reads.
    if (strcmp(program, "pprofshim-report") == 0)
        return true;
    return is_listed(program, ",") || is_listed(program, has_spaces_only ? " \n\"'" : ",;\"'");
}
