// What the PPROF_ variables ask for. They are copied at load, since hosts overwrite their
// environment. The sampling rates may change at any time; the rest never do.
#pragma once

#include "shim/base/config/address.h"

#include <stdint.h>

// The highest sampling frequency that can be asked for.
enum { SETTINGS_MAX_HZ = 10000 };

// Frames kept of a stack. A stack that is cut needs three: its leaf, the mark of the cut, and its
// root.
enum {
    SETTINGS_MIN_STACK_DEPTH = 3,
    SETTINGS_DEFAULT_STACK_DEPTH = 256,
    SETTINGS_MAX_STACK_DEPTH = 4096,
};

// A share is kept in hundredths of a percent.
enum { SETTINGS_WHOLE = 100 * 100 };

#define SETTINGS_DEFAULT_HEAP_RATE ((int64_t)(512 * KIB))
enum { SETTINGS_DEFAULT_HISTORY_HZ = 19 };

// What PPROF_SUMMARY begins with below the process that is to print it: see output/tree/link.h.
#define SETTINGS_SUMMARY_LINK "tree:"

enum settings_switch { SETTINGS_OFF, SETTINGS_ON, SETTINGS_AUTO };

struct settings {
    _Atomic int64_t cpu_hz;
    _Atomic int64_t heap_rate;
    _Atomic int64_t mutex_fraction;
    _Atomic int64_t block_rate;
    _Atomic int64_t history_hz; // the rate in force: see profiles/cpu/unasked.h
    // Whether the user has set those four, in a variable or through the config route.
    _Atomic bool is_heap_rate_given, is_mutex_fraction_given, is_block_rate_given,
        is_history_hz_given;
    _Atomic int64_t budget; // a share, or 0 for none
    _Atomic int64_t signal;
    _Atomic int64_t sigquit;
    _Atomic int64_t summary;
    _Atomic int64_t interval;
    _Atomic int64_t dump_at; // bytes; if negative, a share of the limit
    _Atomic int64_t history;
    _Atomic int64_t stall;
    _Atomic int64_t dir_limit;
    _Atomic int64_t log;
    _Atomic int64_t runtimes, patch;
    _Atomic int64_t keeps_all_frames; // in files
    _Atomic int64_t perf, js_heap;    // an enum settings_switch
    _Atomic int64_t stack_depth;      // 0 until the settings are loaded

    // NULL if unset.
    const char *address_text, *hosts, *exclude, *directory, *tls_cert, *tls_key;
    // These two may also be empty: a secret that failed to arrive must not leave the port open.
    const char *token, *token_file;

    struct address address; // off if the setting was bad
    bool has_default_address;
    bool has_bad_guard; // an address, token or TLS setting was too long: don't serve
};

extern struct settings settings;

struct setting {
    const char *variable;
    const char *key; // in the config route; NULL if it is never shown
    const char *default_text;

    // A setting is either text...
    const char **text;

    // ...or a number.
    _Atomic int64_t *number;
    bool (*parse)(const char *text, int64_t *number);
    int64_t most;
    const char *accepted;   // in words, for a refusal
    bool is_live;           // the config route may change it
    _Atomic bool *is_given; // or NULL
};

// Ends with a row of zeros.
extern const struct setting settings_table[];

// Reads a number as `setting` takes it. If it does not, gives false and leaves `number` alone.
HOOK_SAFE bool settings_parse(const struct setting *setting, const char *text, int64_t *number);

// Reads `own` as 0 and `all` as 1.
HOOK_SAFE bool settings_parse_frames(const char *text, int64_t *keeps_all);

// Sets a number as the user has given it.
HOOK_SAFE void settings_give(const struct setting *setting, int64_t number);

// Reads the environment, and logs one line for each value that can't be understood.
HOOK_SAFE void settings_load(void);

// True if PPROF_EXCLUDE names `program`.
HOOK_SAFE bool settings_exclude(const char *program);
