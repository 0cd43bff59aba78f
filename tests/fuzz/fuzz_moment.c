// The times that `at` is given.
#include "shim/base/config/moment.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *text = strndup((const char *)bytes, size);
    int64_t time = 0, again = 0;
    if (moment_read(text, &time) == MOMENT_READ && time > 0 &&
        (moment_read(moment_format(time).text, &again) != MOMENT_READ ||
         again / 1000000000 != time / 1000000000))
        abort();
    free(text);
    return 0;
}
