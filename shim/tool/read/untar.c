#include "shim/tool/read/untar.h"

#include "encoder/tar.h"

#include <stdlib.h>
#include <string.h>

#define DAMAGED "is a damaged tar archive"
#define CUT_SHORT "is a tar archive that is cut short"

// The types of a header whose contents are about the next one.
enum { PAX_RECORDS = 'x', GNU_LONG_NAME = 'L' };

// SIZE_MAX if it is not a number.
static size_t read_octal(const char *field, size_t size) {
    char text[16] = "", *end;
    memcpy(text, field, size);
    size_t number = strtoull(text, &end, 8);
    return end > text && (*end == ' ' || !*end) ? number : SIZE_MAX;
}

// Each record is "LENGTH KEY=VALUE\n". A `size` is needed only past 8 GiB.
static const char *find_pax_path(struct allocator *allocator, const char *records) {
    const char *path = strstr(records, " path=");
    path = path ? path + strlen(" path=") : NULL;
    return path ? allocator_text(allocator, path, strcspn(path, "\n")) : NULL;
}

bool untar_is_archive(const char *bytes, size_t size) {
    const struct tar_header *header = (const struct tar_header *)bytes;
    return size >= sizeof *header && memcmp(header->magic, TMAGIC, strlen(TMAGIC)) == 0 &&
           read_octal(header->checksum, sizeof header->checksum) == tar_checksum(header);
}

struct untar untar_list(struct allocator *allocator, const char *bytes, size_t size) {
    static const char end_mark[TAR_BLOCK];
    struct untar list = {0};
    const char *long_path = NULL;
    for (size_t at = 0; at + TAR_BLOCK <= size;) {
        const struct tar_header *header = (const struct tar_header *)(bytes + at);
        if (memcmp(header, end_mark, TAR_BLOCK) == 0)
            return list;
        if (!untar_is_archive(bytes + at, TAR_BLOCK))
            return (struct untar){.problem = DAMAGED};
        at += TAR_BLOCK;
        size_t length = read_octal(header->size, sizeof header->size);
        if (length > size - at)
            return (struct untar){.problem = length == SIZE_MAX ? DAMAGED : CUT_SHORT};
        if ((header->type == REGTYPE || header->type == AREGTYPE) &&
            allocator_reserve(allocator, &list.files, &list.capacity, list.count + 1,
                              sizeof *list.files))
            list.files[list.count++] = (struct untar_file){
                long_path ? long_path
                          : allocator_text(allocator, header->name, sizeof header->name),
                bytes + at, length};
        long_path = header->type == PAX_RECORDS
                        ? find_pax_path(allocator, allocator_text(allocator, bytes + at, length))
                    : header->type == GNU_LONG_NAME ? allocator_text(allocator, bytes + at, length)
                                                    : NULL;
        at += length + -length % TAR_BLOCK;
    }
    return (struct untar){.problem = CUT_SHORT};
}
