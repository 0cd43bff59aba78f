#include "shim/base/config/value.h"

#include "shim/base/clock.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

// `names` are separated by spaces. A list of units ends with NULL.
struct unit {
    const char *names;
    int64_t worth;
};

static const struct unit counts[] = {{"hz", 1}, {"k khz", 1000}, {NULL, 0}};
static const struct unit percentages[] = {{"%", 100}, {NULL, 0}};
static const struct unit sizes[] = {
    {"b byte bytes", 1},  {"k ki kb kib", KIB},        {"m mi mb mib", MIB},
    {"g gi gb gib", GIB}, {"t ti tb tib", 1024 * GIB}, {NULL, 0},
};
static const struct unit durations[] = {
    {"ns nsec", 1},
    {"us usec \xc2\xb5s \xce\xbcs", MICROSECOND},
    {"ms msec", MILLISECOND},
    {"s sec secs second seconds", SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hour hours", 60 * MINUTE},
    {"d day days", 1440 * MINUTE},
    {NULL, 0},
};
static const struct unit switches[] = {{"1 true on yes y enable enabled", 1},
                                       {"0 false off no n none disable disabled", 0},
                                       {NULL, 0}};
// The signals that the sampler may use, besides the real-time ones.
static const struct unit signals[] = {
    {"prof", SIGPROF},   {"vtalrm", SIGVTALRM}, {"alrm", SIGALRM},  {"usr1", SIGUSR1},
    {"usr2", SIGUSR2},   {"urg", SIGURG},       {"io poll", SIGIO}, {"pwr", SIGPWR},
    {"winch", SIGWINCH}, {"stkflt", SIGSTKFLT}, {"xcpu", SIGXCPU},  {NULL, 0},
};

static const char SPACES[] = " \t\r\n";
static const char NO_BREAK_SPACE[] = "\xc2\xa0"; // as pasted from a web page
static const char DIGITS[] = "0123456789";
static const double LARGEST = 4e18;

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

// The size of the space that `text` begins with, or 0.
static size_t space_size(const char *text) {
    if (strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
        return strlen(NO_BREAK_SPACE);
    return *text && strchr(SPACES, *text) ? 1 : 0;
}

static size_t count_spaces(const char *text) {
    size_t size = 0;
    while (space_size(text + size))
        size += space_size(text + size);
    return size;
}

static const struct unit *find_unit(const struct unit *units, const char *text, size_t length) {
    for (; units->names; units++) {
        for (const char *name = units->names; *name; name += strspn(name, " ")) {
            size_t name_length = strcspn(name, " ");
            if (name_length == length && strncasecmp(name, text, length) == 0)
                return units;
            name += name_length;
        }
    }
    return NULL;
}

// The comma of "1,250" or the point of "1.250" marks thousands in one country and a fraction in the
// next. Returns that mark, if `text` starts with such a number, or else 0.
static int doubtful_mark(const char *text) {
    size_t lead = strspn(text, DIGITS);
    const char *mark = text + lead;
    bool is_doubtful = lead >= 1 && lead <= 3 && *text != '0' && (*mark == ',' || *mark == '.') &&
                       strspn(mark + 1, DIGITS) == 3 && !(mark[4] && strchr(".,eE", mark[4]));
    return is_doubtful ? *mark : 0;
}

// Where there can be no fraction, such a comma marks thousands. Such a point marks a fraction in
// seconds and longer times, which programs print that way, and is not trusted elsewhere.
static bool is_clear(int mark, const struct unit *units, int64_t worth) {
    return !mark || (mark == ',' ? worth == 1 : units == durations && worth >= SECOND);
}

// Reads a number and returns what follows it, or NULL. strtod would obey the host's locale.
static const char *read_number(const char *text, double *number) {
    const char *start = text;
    double value = 0, scale = 1;
    bool may_be_grouped = is_digit(*text) && *text != '0' && strspn(text, DIGITS) <= 3;
    for (; is_digit(*text) ||
           (may_be_grouped && (*text == '_' || *text == ',') && strspn(text + 1, DIGITS) == 3);
         text++)
        if (is_digit(*text))
            value = value * 10 + (*text - '0');
    if (*text == '.' && is_digit(text[1])) {
        for (text++; is_digit(*text); text++) {
            value = value * 10 + (*text - '0');
            scale *= 10;
        }
    }
    if (text == start)
        return NULL;
    if (*text == 'e' || *text == 'E') {
        // Helm writes 1048576 as 1.048576e+06.
        const char *power = text + 1 + (text[1] == '+');
        size_t digits = strspn(power, DIGITS);
        if (digits == 1 || digits == 2) {
            int tens = digits == 2 ? power[0] - '0' : 0;
            for (int left = tens * 10 + power[digits - 1] - '0'; left > 0; left--)
                value *= 10;
            text = power + digits;
        }
    }
    *number = value / scale;
    return text;
}

// The sum of numbers with units. `bare_unit` is 0 if a unit is required.
static bool read_amount(const char *text, const struct unit *units, int64_t bare_unit,
                        int64_t *result) {
    int64_t on;
    if (value_switch(text, &on) && !on) {
        *result = 0;
        return true;
    }
    text += *text == '+';
    double total = 0;
    bool is_first = true;
    do {
        double number;
        int mark = doubtful_mark(text);
        if (!(text = read_number(text, &number)))
            return false;
        text += count_spaces(text);
        size_t length = strcspn(text, "0123456789 ");
        const struct unit *unit = find_unit(units, text, length);
        if (!unit && !(is_first && !*text && bare_unit))
            return false;
        int64_t worth = unit ? unit->worth : bare_unit;
        if (!is_clear(mark, units, worth) || !(number <= LARGEST) ||
            (worth == 1 && number != (double)(int64_t)number))
            return false;
        total += number * (double)worth;
        text += length + strspn(text + length, SPACES);
        is_first = false;
    } while (*text && units == durations);
    // Less than one must not turn into "off".
    if (*text || !(total <= LARGEST) || (total > 0 && total < 1))
        return false;
    *result = (int64_t)total + (total - (double)(int64_t)total >= 0.5);
    return true;
}

const char *value_skip_byte_order_mark(const char *text) {
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

char *value_trim(char *text) {
    for (text = (char *)value_skip_byte_order_mark(text);; text++) {
        text += count_spaces(text);
        size_t length = 0;
        while (text[length + count_spaces(text + length)])
            length += count_spaces(text + length) + 1;
        text[length] = '\0';
        if (length < 2 || (text[0] != '"' && text[0] != '\'') || text[length - 1] != text[0])
            return text;
        text[length - 1] = '\0';
    }
}

const char *value_doubt(const char *text) {
    for (const char *next = text; *next; next++) {
        if (!is_digit(*next) || (next > text && is_digit(next[-1])))
            continue;
        const char *mark = next + strspn(next, DIGITS);
        if (doubtful_mark(next))
            return "its separator may mark thousands or a fraction (write 1250, or 1.25); ";
        if (*mark && strchr(",' ", *mark) && is_digit(mark[1]))
            return "write a fraction with a point, and thousands with no separator; ";
    }
    return "";
}

bool value_switch(const char *text, int64_t *result) {
    const struct unit *word = find_unit(switches, text, strlen(text));
    if (word)
        *result = word->worth;
    return word;
}

bool value_count(const char *text, int64_t *result) {
    return read_amount(text, counts, 1, result);
}

bool value_size(const char *text, int64_t *result) {
    return read_amount(text, sizes, 1, result);
}

bool value_duration(const char *text, int64_t bare_unit, int64_t *result) {
    return read_amount(text, durations, bare_unit, result);
}

bool value_percentage(const char *text, int64_t *result) {
    return read_amount(text, percentages, 0, result);
}

static bool skip_prefix(const char **text, const char *prefix) {
    bool found = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    if (found)
        *text += strlen(prefix);
    return found;
}

bool value_signal(const char *text, int64_t *result) {
    skip_prefix(&text, "sig");
    const struct unit *named = find_unit(signals, text, strlen(text));
    int64_t number = 0, offset = 0;
    if (named) {
        number = named->worth;
    } else if (skip_prefix(&text, "rtmin")) {
        if (!*text || (*text == '+' && value_count(text + 1, &offset)))
            number = SIGRTMIN + offset;
    } else if (skip_prefix(&text, "rtmax")) {
        if (!*text || (*text == '-' && value_count(text + 1, &offset)))
            number = SIGRTMAX - offset;
    } else {
        value_count(text, &number);
    }
    bool is_spare = number >= SIGRTMIN && number <= SIGRTMAX;
    for (const struct unit *signal = signals; signal->names; signal++)
        is_spare |= signal->worth == number;
    if (is_spare)
        *result = number;
    return is_spare;
}
