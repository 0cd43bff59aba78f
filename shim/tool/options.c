#include "shim/tool/options.h"

#include "shim/base/config/value.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/pattern.h"
#include "shim/tool/read/catalog.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: pprofshim-report [OPTION]... SOURCE...\n"
    "Prints the functions that account for most of a profile.\n"
    "\n"
    "A SOURCE is a pprof file, a PPROF_DIR, a bundle, a URL, or - for standard input.\n"
    "Several are added up.\n"
    "\n"
    "  --sample-index NAME   the profile or the column: cpu, heap, alloc_space, mutex, ...\n"
    "  --lines               a row for each line of source\n"
    "  --cum                 order by the cumulative figure\n"
    "  --top N               how many rows, or all\n"
    "  --focus REGEX         only stacks with a function or a file that matches\n"
    "  --process GLOB        only processes whose name or pid matches\n"
    "  --idle                keep the threads of a wall profile that only wait for work\n"
    "  --base SOURCE         show the change from this\n"
    "  --fail-above PERCENT  with --base: exit 1 if the total grew by more, beyond sampling error\n"
    "  --debug-dir DIR       name a stripped program's addresses from the debug files here\n"
    "  --html FILE           write the flame graph page\n"
    "  --output FILE         write the merged and named pprof file\n"
    "  --help, --version\n"
    "\n"
    "It reads PPROF_TOKEN or PPROF_TOKEN_FILE for a URL, and DEBUGINFOD_URLS for names.\n"
    "Any error is exit 2.\n"
    "\n"
    "  pprofshim --dir out ./job && pprofshim-report out\n"
    "  pprofshim-report localhost:6060\n"
    "  pprofshim-report --html cpu.html 'localhost:6060/debug/pprof/profile?seconds=10'\n";

// As in pprof, an option may have one dash, and an underscore for a hyphen.
static const struct option known[] = {
    {"sample-index", required_argument, NULL, 's'},
    {"sample_index", required_argument, NULL, 's'},
    {"lines", no_argument, NULL, 'l'},
    {"cum", no_argument, NULL, 'c'},
    {"top", required_argument, NULL, 't'},
    {"focus", required_argument, NULL, 'f'},
    {"process", required_argument, NULL, 'p'},
    {"idle", no_argument, NULL, 'i'},
    {"base", required_argument, NULL, 'b'},
    {"fail-above", required_argument, NULL, 'g'},
    {"debug-dir", required_argument, NULL, 'd'},
    {"html", required_argument, NULL, 'w'},
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static size_t parse_rows(const char *text) {
    int64_t rows = 0;
    if (strcasecmp(text, "all") == 0)
        return SIZE_MAX;
    if (!value_count(text, &rows) || rows <= 0)
        message_fail("--top takes a number of rows, or all, and not \"%s\"", text);
    return (size_t)rows;
}

static double parse_percent(const char *text) {
    char *end;
    double percent = strtod(text, &end);
    end += strspn(end, " ");
    if (!strchr("+.0123456789", *text) || end == text || end[*end == '%'] ||
        !(percent >= 0 && percent < 1e9))
        message_fail("--fail-above takes a percentage, such as 10 or 2.5%%, and not \"%s\"", text);
    return percent;
}

// So that a mistake is not found only after half a minute of recording.
static void check_pattern(const char *text) {
    regex_t pattern;
    pattern_compile(&pattern, text);
    regfree(&pattern);
}

static _Noreturn void print_and_exit(const char *text) {
    exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_ERROR : EXIT_SUCCESS);
}

static void take(struct options *options, int letter, char *value) {
    switch (letter) {
    case 's':
        options->sample_index = value_trim(value);
        break;
    case 'l':
        options->by_line = true;
        break;
    case 'c':
        options->by_cum = true;
        break;
    case 't':
        options->most_rows = parse_rows(value_trim(value));
        break;
    case 'f':
        options->focus = value;
        check_pattern(value);
        break;
    case 'p':
        options->process = value;
        break;
    case 'i':
        options->keeps_idle = true;
        break;
    case 'b':
        options->bases.items[options->bases.count++] = value;
        break;
    case 'g':
        options->has_gate = true;
        options->fail_above = parse_percent(value_trim(value));
        break;
    case 'd':
        options->debug_dirs.items[options->debug_dirs.count++] = value;
        break;
    case 'w':
        options->html = value;
        break;
    case 'o':
        options->output = value;
        break;
    case 'h':
        print_and_exit(usage);
    default:
        print_and_exit("pprofshim-report " PPROFSHIM_VERSION "\n");
    }
}

struct options options_parse(int count, char **words) {
    struct options options = {
        .bases.items = ARENA_NEW(memory_lasting(), const char *, (size_t)count),
        .debug_dirs.items = ARENA_NEW(memory_lasting(), const char *, (size_t)count),
    };
    for (int letter; (letter = getopt_long_only(count, words, ":h", known, NULL)) != -1;) {
        if (letter == ':')
            message_fail("%s needs a value; see --help", words[optind - 1]);
        if (letter == '?')
            message_fail("%s is not an option; see --help", words[optind - 1]);
        take(&options, letter, optarg);
    }
    options.sources = (struct option_list){(const char **)words + optind, (size_t)(count - optind)};
    if (options.sources.count == 0)
        message_fail("name a profile, a directory, a bundle or a URL; see --help");
    // As in `--html out/*`, which lacks the file's name.
    const char *pages_end = options.html ? strrchr(options.html, '.') : NULL;
    if (pages_end && strcmp(pages_end, ".gz") == 0)
        message_fail("--html takes the name of the page to write, and not %s", options.html);
    if (options.output && catalog_read_name(options.output).pid)
        message_fail("--output takes the name of a file to write, and not %s", options.output);
    if (options.has_gate && options.bases.count == 0)
        message_fail("--fail-above needs --base, to compare with");
    return options;
}
