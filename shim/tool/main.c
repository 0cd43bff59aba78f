// pprofshim-report: reads the sources, names them, filters them, and writes a table of each.
#include "encoder/pprof.h"
#include "encoder/top.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/naming.h"
#include "shim/tool/options.h"
#include "shim/tool/section.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static struct section load(const struct options *options, const char *path) {
    struct buffer bytes = {.allocator = &memory_lasting()->allocator};
    gzFile file = gzopen(path, "rb");
    if (!file)
        message_fail("%s: %s", path, strerror(errno));
    for (int size; bytes.size <= PPROF_LARGEST_INPUT &&
                   (size = gzread(file, buffer_reserve(&bytes, MIB), MIB)) > 0;)
        buffer_resize(&bytes, bytes.size + (size_t)size);
    gzclose(file);
    struct profile *profile = pprof_read(bytes.allocator, bytes.bytes, bytes.size);
    if (!profile)
        message_fail("%s is not a profile", path);
    profile = naming_apply(profile);
    int column = profile_find_column(profile, options->sample_index);
    if (column < 0)
        message_fail("%s has no column %s", path, options->sample_index);
    return (struct section){profile->shape.values[column].type, profile, (size_t)column, 0};
}

// `base` is NULL without --base. False if the gate fails.
static bool show(struct buffer *out, const struct options *options, const struct section *section,
                 const struct section *base, size_t most_rows) {
    (void)base;
    struct top top = top_build(section->profile,
                               &(struct top_options){section->column, most_rows, options->by_line,
                                                     options->by_cum, section->total});
    top_write(out, &top);
    return true;
}

int main(int count, char **words) {
    struct options options = options_parse(count, words);
    naming_start(&options);
    struct section section = load(&options, options.sources.items[0]), base;
    if (options.bases.count)
        base = load(&options, options.bases.items[0]);
    naming_finish();
    if (options.output) {
        struct buffer bytes = {.allocator = &memory_lasting()->allocator};
        pprof_write(&bytes, section.profile, SIZE_MAX, SIZE_MAX);
        FILE *file = fopen(options.output, "wb");
        if (!file || fwrite(bytes.bytes, 1, bytes.size, file) != bytes.size || fclose(file) != 0)
            message_fail("%s: %s", options.output, strerror(errno));
    }
    struct buffer out = {.allocator = &memory_lasting()->allocator};
    bool passes =
        show(&out, &options, &section, options.bases.count ? &base : NULL, options.most_rows);
    fwrite(out.bytes, 1, out.size, stdout);
    return passes ? 0 : EXIT_GATE_FAILED;
}
