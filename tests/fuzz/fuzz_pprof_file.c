// A file from any maker, through everything that pprofshim-report writes of one.
#include "encoder/pprof.h"
#include "shim/server/pages/flame.h"
#include "shim/tool/compare/compare.h"
#include "shim/tool/filter.h"
#include "shim/tool/read/gunzip.h"
#include "shim/tool/read/pprof_file.h"
#include "tests/unit/support/supply.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct profile *read_file(struct buffer input) {
    const char *column = input.size % 2 ? "5" : NULL, *problem = NULL;
    if (gunzip_unpack(&input, 1 << 20))
        return NULL;
    struct profile *profile =
        pprof_file_read(input.allocator, input.bytes, input.size, &column, &problem);
    if (!profile == !problem)
        abort();
    return profile;
}

static void require_no_controls(const struct buffer *text) {
    for (size_t i = 0; i < text->size; i++)
        if ((unsigned char)text->bytes[i] < ' ' && text->bytes[i] != '\n')
            abort();
    if (strpbrk(buffer_text(text), "\x7f") || strstr(buffer_text(text), "\xc2\x9b"))
        abort();
}

static void use(struct profile *profile) {
    struct buffer text = {.allocator = profile->allocator}, page = text, file = text;
    struct profile half = *profile;
    half.sample_count /= 2;
    for (size_t column = 0; column < profile->shape.value_count; column++) {
        struct top_options options = {column, .by_line = column % 2, .by_cum = column > 1};
        struct top top = top_build(profile, &options);
        top_write(&text, &top);
        const struct sum sum = {.programs = 1};
        struct pair pair = {{"", profile, column, profile_total(profile, column), &sum},
                            {"", &half, column, profile_total(&half, column), &sum}};
        compare_write(&text, &pair, options);
    }
    require_no_controls(&text);
    flame_write_profile(&page, profile, &(struct flame_view){.kept = ""});
    pprof_write(&file, profile, SIZE_MAX, SIZE_MAX);
    const struct profile *again = read_file(file);
    if (!again || again->sample_count > profile->sample_count)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct supply supply;
    supply_start(&supply);
    struct profile *profile = read_file(
        (struct buffer){.allocator = &supply.allocator, .bytes = (char *)bytes, .size = size});
    if (profile)
        use(profile);
    supply_release(&supply);
    return 0;
}
