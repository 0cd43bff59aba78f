// A group member's profile, through everything that the leader does with one.
#include "encoder/folded.h"
#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "encoder/text.h"
#include "encoder/trim.h"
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
    trim_profile(group, (struct trim_limits){SIZE_MAX, 1000});
    pprof_write_member(&out, trim_profile(member, (struct trim_limits){4, SIZE_MAX}));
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
