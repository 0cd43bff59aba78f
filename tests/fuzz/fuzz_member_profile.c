// A group member's profile, through everything that the leader does with one.
#include "encoder/folded.h"
#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "encoder/text.h"
#include "tests/unit/support/supply.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void use(const struct profile *member) {
    struct allocator *allocator = member->allocator;
    struct buffer out = {.allocator = allocator};
    struct profile *group = profile_create(allocator, &member->shape);
    struct profile_label pid = {"pid", NULL, 1, NULL};
    if (!merge_add(group, member, &(struct merge_options){.labels = &pid, .label_count = 1}))
        abort();
    pprof_write(&out, group, SIZE_MAX, 1500);
    pprof_write(&out, member, 4, SIZE_MAX);
    pprof_write_member(&out, member);
    for (enum text_form form = TEXT_COUNTS; form <= TEXT_MUTEX; form++)
        text_write(&out, group, form);
    folded_write(&out, group, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct supply supply;
    supply_start(&supply);
    const struct profile *member = pprof_read(&supply.allocator, bytes, size);
    if (supply.bytes > (1 << 20) + 100 * size)
        abort();
    if (member)
        use(member);
    supply_release(&supply);
    return 0;
}
