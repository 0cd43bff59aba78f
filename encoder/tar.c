#include "encoder/tar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tar.h>

enum { BLOCK = 512 };

// Numbers are octal text.
struct header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], type;
    char link[100], magic[TMAGLEN], version[TVERSLEN], unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

void tar_add(struct gzip *archive, const char *name, int64_t time, const struct buffer *contents) {
    struct header header = {
        .mode = "0000600", "0000000", "0000000", .type = REGTYPE, .magic = TMAGIC, {'0', '0'}};
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.size, sizeof header.size, "%011" PRIo32, (uint32_t)contents->size);
    snprintf(header.time, sizeof header.time, "%011" PRIo32, (uint32_t)time);
    memset(header.checksum, ' ', sizeof header.checksum);
    uint16_t sum = 0; // a name and digits can't add up to more
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    gzip_write(archive, &header, sizeof header);
    gzip_write(archive, contents->bytes, contents->size);
    gzip_write(archive, zeros, -contents->size % BLOCK);
}

void tar_finish(struct gzip *archive) {
    gzip_write(archive, zeros, sizeof zeros);
    gzip_finish(archive);
}
