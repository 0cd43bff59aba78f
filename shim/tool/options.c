#include "shim/tool/options.h"

#include "shim/base/config/value.h"
#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/read/catalog.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

static struct options options;
static const char *rows, *limit;
static bool wants_help, wants_version, is_ignored;

// An option sets one of these. It may have one dash, and the last few are pprof's names.
static const struct meaning {
    const char *name;
    bool *is_given;
    const char **text, **path;
    struct option_list *paths;
} meanings[] = {
    {"sample-index", .text = &options.sample_index},
    {"lines", .is_given = &options.by_line},
    {"cum", .is_given = &options.by_cum},
    {"top", .text = &rows},
    {"focus", .text = &options.focus},
    {"process", .text = &options.process},
    {"idle", .is_given = &options.keeps_idle},
    {"base", .paths = &options.bases},
    {"fail-above", .text = &limit},
    {"debug-dir", .paths = &options.debug_dirs},
    {"html", .path = &options.html},
    {"output", .path = &options.output},
    {"help", .is_given = &wants_help},
    {"h", .is_given = &wants_help},
    {"version", .is_given = &wants_version},
    {"sample_index", .text = &options.sample_index},
    {"diff_base", .paths = &options.bases},
    {"nodecount", .text = &rows},
    {"text", .is_given = &is_ignored},
};

// 0 if it is not a number of rows.
static size_t read_rows(const char *text) {
    int64_t count = 0;
    return strcasecmp(text, "all") == 0 ? SIZE_MAX : value_count(text, &count) ? (size_t)count : 0;
}

const char *options_read_variable(const char *name) {
    const char *value = getenv(name);
    value = value_trim((char *)memory_format("%s", value ? value : ""));
    return *value ? value : NULL;
}

// A file of variables leaves quotes in a value, and a shell leaves the tilde of --base=~/old.
static const char *tidy_path(char *word) {
    const char *path = access(word, F_OK) == 0 ? word : value_trim(word),
               *home = options_read_variable("HOME");
    if (!*path)
        message_fail("a file's name is empty: is a variable unset?");
    return home && strncmp(path, "~/", 2) == 0 ? memory_format("%s%s", home, path + 1) : path;
}

static void add_path(struct option_list *list, char *word) {
    allocator_reserve(&memory_lasting()->allocator, &list->items, &list->capacity, list->count + 1,
                      sizeof *list->items);
    list->items[list->count++] = tidy_path(word);
}

static void read_words(int count, char **words) {
    struct option known[COUNT_OF(meanings) + 1] = {{0}};
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        known[i] = (struct option){meanings[i].name, !meanings[i].is_given, NULL, 1 + (int)i};
    for (int i = count - 1; i > 0; i--) {
        // A script with CRLF line ends leaves the CR on its last word.
        char *last = strrchr(words[i], '\r');
        if (last && !last[1])
            *last = '\0';
        // pprof's own -top has no value, and is the same as -text.
        if (strcmp(words[i], "-top") == 0 && (i + 1 == count || !read_rows(words[i + 1])))
            words[i] = "-text";
    }
    for (int found; (found = getopt_long_only(count, words, ":", known, NULL)) != -1;) {
        if (found == ':' || found == '?')
            message_fail("%s %s; see --help", words[optind - 1],
                         found == ':' ? "needs a value" : "is not an option");
        const struct meaning *meaning = &meanings[found - 1];
        if (meaning->is_given)
            *meaning->is_given = true;
        else if (meaning->text)
            *meaning->text = meaning->text == &options.focus ? optarg : value_trim(optarg);
        else if (meaning->path)
            *meaning->path = tidy_path(optarg);
        else
            add_path(meaning->paths, optarg);
    }
    while (optind < count)
        add_path(&options.sources, words[optind++]);
}

static bool are_of_one_directory(const char *left, const char *right) {
    size_t length = (size_t)(path_base_name(left) - left);
    return catalog_read_name(left).pid && strncmp(left, right, length) == 0 &&
           path_base_name(right) == right + length && catalog_read_name(right).pid;
}

// An option takes only the first file that a shell's * gives, as in `--html out/*`.
static void refuse_stray_globs(void) {
    const char *pages_end = options.html ? strrchr(options.html, '.') : NULL;
    if (pages_end && strcmp(pages_end, ".gz") == 0)
        message_fail("--html takes the name of the page to write, and not %s", options.html);
    if (options.output && catalog_read_name(options.output).pid)
        message_fail("--output takes the name of a file to write, and not %s", options.output);
    size_t beside_base = 0;
    for (size_t i = 0; options.bases.count && i < options.sources.count; i++)
        beside_base += are_of_one_directory(*options.bases.items, options.sources.items[i]);
    if (beside_base && beside_base < options.sources.count)
        message_fail("--base takes one source, and not all the files of a *: name the directory, "
                     "and pick a profile with --sample-index");
}

struct options options_parse(int count, char **words) {
    read_words(count, words);
    if (wants_help || wants_version) {
        fputs(wants_help ? usage : "pprofshim-report " PPROFSHIM_VERSION "\n", stdout);
        exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_ERROR);
    }
    if (rows && !(options.most_rows = read_rows(rows)))
        message_fail("--top takes a number of rows, or all, and not \"%s\"", rows);
    int64_t hundredths = 0;
    if (limit &&
        !value_percentage(strchr(limit, '%') ? limit : memory_format("%s%%", limit), &hundredths))
        message_fail("--fail-above takes a percentage, such as 10 or 2.5%%, and not \"%s\"", limit);
    options.has_gate = limit;
    options.fail_above = (double)hundredths / 100;
    if (options.sources.count == 0)
        message_fail("name a profile, a directory, a bundle or a URL; see --help");
    if (options.has_gate && options.bases.count == 0)
        message_fail("--fail-above needs --base, to compare with");
    refuse_stray_globs();
    return options;
}
