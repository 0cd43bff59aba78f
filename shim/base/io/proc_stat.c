#include "shim/base/io/proc_stat.h"

#include "shim/base/arch.h"
#include "shim/base/io/file.h"

#include <stdlib.h>
#include <string.h>

// The line reads `ID (NAME) STATE ...`, and the name may hold anything.
static bool split(struct proc_stat *stat) {
    char *open = strchr(stat->text, '('), *close = strrchr(stat->text, ')');
    if (!open || close < open || !close[1])
        return false;
    *close = '\0';
    stat->name = open + 1;
    stat->state = close + 2;
    return true;
}

bool proc_stat_read(struct proc_stat *stat, const char *path) {
    return file_read_text(path, stat->text, sizeof stat->text) && split(stat);
}

bool proc_stat_read_again(struct proc_stat *stat, struct descriptor *file) {
    *stat = (struct proc_stat){0};
    KERNEL(pread64, descriptor_number(file), stat->text, sizeof stat->text - 1, 0);
    return split(stat);
}

int64_t proc_stat_number(const struct proc_stat *stat, enum proc_stat_field field) {
    const char *next = stat->state;
    for (unsigned i = PROC_STAT_STATE; next && i < field; i++)
        next = strchr(next + 1, ' ');
    return next ? strtoll(next, NULL, 10) : 0;
}
