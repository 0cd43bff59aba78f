// A stack has, from its leaf: the wait and its wrappers, the program's own functions, and what
// starts a thread. A thread waits for work in the function that it was started with, or in one that
// is named for that. A request's handler waits further in.
#include "shim/report/waits/idle_stacks.h"

#include "shim/base/io/task.h"
#include "shim/profiles/store/counters.h"
#include "shim/report/library_frames.h"
#include "shim/report/waits/lock_names.h"
#include "shim/support/path.h"

#include <string.h>

static const char KEY[] = "idle";
static const char *const guesses[] = {
    [IDLE_NO] = NULL, [IDLE_MAYBE] = "maybe", [IDLE_LIKELY] = "likely", [IDLE_YES] = "true"};

// Each list is of words with a space after each. A name has one if that is a whole part of it, as
// `pop` is of `queue_pop` and of `Queue::BlockingPop`.

// A function that only passes a wait on.
static const char wrappers[] =
    "wait timedwait sleep usleep nanosleep msleep poll select park futex syscall cond sem join ";

// In the wait or its caller, these show a wait for one thing.
static const char results[] = "future result promise communicate State_baseV2 as_completed ";

// In the same functions, these show a wait for work, whatever the call and however deep it is.
static const char listeners[] =
    "accept accept4 sigwait sigwaitinfo sigsuspend sigtimedwait serve_forever ";

// At the end of the caller's name, these do so unless it waits on one socket.
static const char loops[] = "idle loop main worker ";

// So do these, but only near the thread's start: a handler takes a connection from a pool alike.
static const char takers[] = "pop dequeue take get_task next_task get_job next_job get_work ";
enum { DEEPEST_TAKER = 3 };

// Anywhere in a stack, these show a wait for work in a program whose stacks the rules don't fit.
static const char known_waits[] = "pq_getbyte my_net_read_packet ";

// So do these, as the nearest caller that a stripped build names.
static const char known_callers[] = "PostmasterMain StartAutoVacLauncher ";

// Every thread whose own frames are all in one of these libraries does its housekeeping.
static const char runtimes[] = "libjvm libjli ";

// An interpreter's library, whose own functions don't show the program's.
static const char opaque_runtimes[] = "libruby ";

// The JVM's wait to enter a `synchronized` block.
static const char JAVA_LOCK[] = "ObjectMonitor::EnterI";

// Servers' own threads often wait this many functions from their start.
enum { DEEPEST_HOUSEKEEPER = 3 };

// The JVM's housekeeping in Java, whose functions have no names, by the start of a thread's name.
static const char *const known_threads[] = {"Reference Handl", "Finalizer", "Common-Cleaner"};

// The files of an interpreter's library that start a thread or a program.
static const char starters[] = "threading runpy ";

static bool is_lower(char letter) {
    return letter >= 'a' && letter <= 'z';
}

static bool is_upper(char letter) {
    return letter >= 'A' && letter <= 'Z';
}

static bool is_boundary(const char *name, const char *at) {
    return at == name || !(is_lower(at[-1]) || is_upper(at[-1])) ||
           !(is_lower(*at) || (is_upper(*at) && is_upper(at[-1])));
}

// A function's arguments and a Python function's module, which follow its name, don't count.
static bool find_word(const char *name, const char *list, bool only_last) {
    const char *end = name + strcspn(name, "<(");
    end = end == name ? name + strlen(name) : end - (end[-1] == ' ');
    for (size_t length; *list; list += length + 1) {
        length = strcspn(list, " ");
        for (const char *at = name; at + length <= end; at++)
            if ((*at | ' ') == (*list | ' ') && strncasecmp(at, list, length) == 0 &&
                is_boundary(name, at) && is_boundary(name, at + length) &&
                (!only_last || at + length == end))
                return true;
    }
    return false;
}

static bool has_word(const char *name, const char *list) {
    return find_word(name, list, false);
}

bool idle_stacks_only_passes_on(const char *name) {
    return has_word(name, wrappers);
}

// What a function's name and file say.
enum {
    IS_WRAPPER = 1,
    IS_STARTER = 2,
    IS_INTERPRETED = 4,
    IS_LIBRARY = 8,
    IS_RUNTIME = 16,
    IS_UNKNOWN = 32, // a made-up frame, or generated code
    SAYS_RESULT = 64,
    SAYS_LISTENER = 128,
    SAYS_TAKER = 256,
    SAYS_KNOWN = 512,
    SAYS_EPOLL = 1024,
    SAYS_LOOP = 2048,
    SAYS_KNOWN_CALLER = 4096,
    IS_NAMELESS = 8192,
    IS_OPAQUE = 16384,
    SAYS_JAVA_LOCK = 32768,
};

static unsigned read_line(const struct profile *profile, const struct profile_location *location,
                          size_t index, bool is_library) {
    const struct profile_line *line = &location->lines[index];
    const char *name = line->name;
    if (*name == '[' || (!location->mapping && !*line->file))
        return IS_UNKNOWN;
    unsigned says = (is_library ? IS_LIBRARY | IS_WRAPPER : 0) |
                    (has_word(name, results) || lock_names_is_lock(name) ? SAYS_RESULT : 0) |
                    (has_word(name, listeners) ? SAYS_LISTENER : 0) |
                    (find_word(name, loops, true) ? SAYS_LOOP : 0) |
                    (find_word(name, takers, true) ? SAYS_TAKER : 0);
    if (!location->mapping)
        return says | IS_INTERPRETED |
               (strncmp(name, "<module>", strlen("<module>")) == 0 ||
                        (is_library && has_word(path_base_name(line->file), starters))
                    ? IS_STARTER
                    : 0);
    const char *module = path_base_name(profile->mappings[location->mapping - 1].path);
    return says | (is_library || strcmp(name, "_start") == 0 ? IS_STARTER : 0) |
           (has_word(name, wrappers) ? IS_WRAPPER : 0) |
           (has_word(name, known_waits) ? SAYS_KNOWN : 0) |
           (has_word(name, known_callers) ? SAYS_KNOWN_CALLER : 0) |
           (strstr(name, "+0x") ? IS_NAMELESS : 0) |
           (is_library && has_word(name, "epoll ") ? SAYS_EPOLL : 0) |
           (has_word(module, opaque_runtimes) ? IS_OPAQUE : 0) |
           (strcmp(name, JAVA_LOCK) == 0 ? SAYS_JAVA_LOCK : 0) |
           (has_word(module, runtimes) ? IS_RUNTIME : 0);
}

// What each line of a location says, innermost first. It is worked out once.
static const uint16_t *read_location(const struct profile *profile, uint16_t **known, uint32_t id) {
    const struct profile_location *location = &profile->locations[id - 1];
    if (known[id])
        return known[id];
    known[id] = allocator_array(profile->allocator, location->line_count + 1, sizeof **known);
    size_t library_lines = library_frames_count(profile, location);
    for (size_t i = 0; known[id] && i < location->line_count; i++)
        known[id][i] = (uint16_t)read_line(profile, location, i, i < library_lines);
    return known[id];
}

// What the functions of one stack say.
struct reading {
    unsigned all;         // every function's, together
    unsigned wait;        // that of the wait, its wrappers and their caller
    unsigned caller;      // that of the caller alone, or 0
    unsigned named;       // that of the nearest caller that has a name, or 0
    unsigned innermost;   // that of the first function that counts
    size_t own, starters; // from the caller outward; and how many of the last of those start it
    bool has_program;     // a function is neither a library's nor a runtime's
};

static void add_function(struct reading *reading, unsigned says) {
    reading->innermost = reading->innermost ? reading->innermost : says;
    reading->has_program |= !(says & (IS_LIBRARY | IS_RUNTIME | IS_STARTER));
    if (!reading->own)
        reading->wait |= says;
    if (!reading->own && says & IS_WRAPPER)
        return;
    reading->caller = reading->own++ ? reading->caller : says;
    if (!reading->named && !(says & IS_NAMELESS))
        reading->named = says;
    reading->starters = says & IS_STARTER ? reading->starters + 1 : 0;
}

// In an interpreter's stack, only the interpreted functions count.
static struct reading read_stack(const struct profile *profile, uint16_t **known,
                                 const struct profile_sample *sample) {
    struct reading native = {0}, interpreted = {0};
    unsigned all = 0;
    for (size_t i = 0; i < sample->depth; i++) {
        const uint16_t *lines = read_location(profile, known, sample->locations[i]);
        size_t count = lines ? profile->locations[sample->locations[i] - 1].line_count : 0;
        for (size_t line = 0; line < count || line == 0; line++) {
            unsigned says = count ? lines[line] : IS_UNKNOWN;
            all |= says;
            add_function(says & IS_INTERPRETED ? &interpreted : &native, says);
        }
    }
    interpreted.wait |= native.wait & (SAYS_LISTENER | SAYS_EPOLL);
    native.all = interpreted.all = all;
    return all & IS_INTERPRETED ? interpreted : native;
}

static bool label_begins(const struct profile_sample *sample, const char *key, const char *start) {
    const struct profile_label *label = profile_find_label(sample, key);
    return label && label->text && strncmp(label->text, start, strlen(start)) == 0;
}

static bool is_in(const struct profile_sample *sample, enum wait_kind kind) {
    return label_begins(sample, "state", wait_names[kind].state);
}

// An interpreter's lock is a semaphore, on which the program's own code waits.
static bool awaits_runtimes_lock(const struct profile_sample *sample, struct reading stack) {
    return stack.all & SAYS_JAVA_LOCK ||
           ((stack.innermost & (IS_INTERPRETED | IS_LIBRARY)) == IS_INTERPRETED &&
            is_in(sample, WAIT_SEMAPHORE));
}

static bool is_idle(const struct profile_sample *sample, struct reading stack) {
    for (size_t i = 0; stack.all & IS_RUNTIME && i < COUNT_OF(known_threads); i++)
        if (label_begins(sample, "thread", known_threads[i]))
            return true;
    if (stack.all & SAYS_KNOWN || stack.named & SAYS_KNOWN_CALLER || stack.wait & SAYS_LISTENER ||
        (stack.wait & SAYS_EPOLL &&
         (stack.all & IS_INTERPRETED || label_begins(sample, KEY, guesses[IDLE_LIKELY]))))
        return true;
    // Only a pipe or an eventfd brings work.
    bool is_io = is_in(sample, WAIT_NETWORK);
    if (stack.wait & SAYS_RESULT || label_begins(sample, "file", "socket") ||
        (is_io && !label_begins(sample, "file", "pipe") && !label_begins(sample, "file", "anon")) ||
        awaits_runtimes_lock(sample, stack))
        return false;
    if (stack.caller & SAYS_LOOP || stack.all & IS_UNKNOWN)
        return stack.caller & SAYS_LOOP;
    return !stack.has_program ||
           stack.own - stack.starters <= (stack.caller & SAYS_TAKER ? DEEPEST_TAKER : 1);
}

struct profile_label idle_stacks_label(enum idle_guess guess) {
    return (struct profile_label){KEY, .text = guesses[guess]};
}

void idle_stacks_judge(struct profile *profile) {
    uint16_t **known =
        allocator_array(profile->allocator, profile->location_count + 1, sizeof *known);
    const char *yes = profile_keep_text(profile, guesses[IDLE_YES]);
    for (size_t i = 0; known && i < profile->sample_count; i++, task_pace()) {
        struct profile_sample *sample = &profile->samples[i];
        struct profile_label *label = (struct profile_label *)profile_find_label(sample, KEY);
        if (!label || label->text == yes)
            continue;
        if (is_idle(sample, read_stack(profile, known, sample)))
            label->text = yes;
        else
            memmove(label, label + 1,
                    (size_t)(sample->labels + --sample->label_count - label) * sizeof *label);
    }
}

// A condition or a poll may be a wait for work, unless it is deep in code that we can name.
static bool surely_waits(const struct profile_sample *sample, struct reading stack) {
    if (!profile_find_label(sample, "state") || label_begins(sample, "state", "run"))
        return false;
    if (stack.wait & SAYS_RESULT || awaits_runtimes_lock(sample, stack) ||
        label_begins(sample, "file", "") || stack.all & IS_INTERPRETED)
        return true;
    if (stack.all & (IS_OPAQUE | IS_RUNTIME))
        return !is_in(sample, WAIT_CONDITION) && !(stack.all & SAYS_LISTENER);
    return stack.own - stack.starters > DEEPEST_HOUSEKEEPER ||
           !(is_in(sample, WAIT_CONDITION) || is_in(sample, WAIT_POLL));
}

void idle_stacks_keep(struct profile *profile, enum idle_stacks_waits wanted) {
    uint16_t **known =
        allocator_array(profile->allocator, profile->location_count + 1, sizeof *known);
    size_t count = known ? profile->sample_count : 0;
    profile->sample_count = 0;
    for (const struct profile_sample *sample = profile->samples; count-- > 0; sample++, task_pace())
        if (!profile_find_label(sample, KEY) &&
            (wanted == IDLE_STACKS_SURE_WAITS ? surely_waits : awaits_runtimes_lock)(
                sample, read_stack(profile, known, sample)))
            profile->samples[profile->sample_count++] = *sample;
}

void idle_stacks_drop(struct profile *profile) {
    int64_t idle = 0, total = 0;
    size_t count = profile->sample_count;
    profile->sample_count = 0;
    for (const struct profile_sample *sample = profile->samples; count-- > 0; sample++) {
        total = profile_sum(total, sample->values[COUNTERS_AMOUNT]);
        if (profile_find_label(sample, KEY))
            idle = profile_sum(idle, sample->values[COUNTERS_AMOUNT]);
        else
            profile->samples[profile->sample_count++] = *sample;
    }
    profile_add_comment(profile,
                        "Left out: %.1f s of %.1f s, in threads that only waited for work. idle=on "
                        "shows them.",
                        (double)idle / SECOND, (double)total / SECOND);
}
