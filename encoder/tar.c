#include "encoder/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char zeros[2 * TAR_BLOCK];

unsigned tar_checksum(const struct tar_header *header) {
    struct tar_header blanked = *header;
    memset(blanked.checksum, ' ', sizeof blanked.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof blanked; i++)
        sum += ((const unsigned char *)&blanked)[i];
    return sum;
}

void tar_add(struct gzip *archive, const char *name, int64_t time, const struct buffer *contents) {
    struct tar_header header = {
        .mode = "0000600", "0000000", "0000000", .type = REGTYPE, .magic = TMAGIC, {'0', '0'}};
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.size, sizeof header.size, "%011" PRIo32, (uint32_t)contents->size);
    snprintf(header.time, sizeof header.time, "%011" PRIo32, (uint32_t)time);
    snprintf(header.checksum, sizeof header.checksum, "%06o", tar_checksum(&header));
    gzip_write(archive, &header, sizeof header);
    gzip_write(archive, contents->bytes, contents->size);
    gzip_write(archive, zeros, -contents->size % TAR_BLOCK);
}

void tar_finish(struct gzip *archive) {
    gzip_write(archive, zeros, sizeof zeros);
    gzip_finish(archive);
}
