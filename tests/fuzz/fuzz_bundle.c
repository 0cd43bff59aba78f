// A bundle, as pprofshim-report takes it apart: gzip, tar, and each file's name and gzip.
#include "encoder/tar.h"
#include "shim/tool/read/catalog.h"
#include "shim/tool/read/gunzip.h"
#include "shim/tool/read/untar.h"
#include "tests/unit/support/supply.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 256 << 10 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void take_apart(struct allocator *allocator, const char *bytes, size_t size) {
    struct untar list = untar_list(allocator, bytes, size);
    if ((list.problem && list.count) || list.count > size / TAR_BLOCK)
        abort();
    for (size_t i = 0; i < list.count; i++) {
        const struct untar_file *file = &list.files[i];
        struct catalog_name name = catalog_read_name(file->path);
        if (file->bytes < bytes || file->size > (size_t)(bytes + size - file->bytes) ||
            (name.form == NAME_IN_DIRECTORY && (!name.entry || !*name.stamp)))
            abort();
        struct buffer contents = {.allocator = allocator};
        buffer_append(&contents, file->bytes, file->size);
        gunzip_unpack(&contents, LARGEST);
        if (contents.size > LARGEST && contents.size != file->size)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct supply supply;
    supply_start(&supply);
    struct buffer input = {.allocator = &supply.allocator};
    buffer_append(&input, bytes, size);
    if (!gunzip_unpack(&input, LARGEST) && input.size) {
        // An exact copy, so that ASan sees a read past the end.
        char *archive =
            memcpy(allocator_array(input.allocator, input.size, 1), input.bytes, input.size);
        take_apart(input.allocator, archive, input.size);
        // Few changes to a header would get past its checksum.
        for (size_t at = 0; at + TAR_BLOCK <= input.size; at += TAR_BLOCK) {
            struct tar_header *header = (struct tar_header *)(archive + at);
            if (*header->magic == *TMAGIC)
                snprintf(header->checksum, sizeof header->checksum, "%06o", tar_checksum(header));
        }
        take_apart(input.allocator, archive, input.size);
    }
    supply_release(&supply);
    return 0;
}
