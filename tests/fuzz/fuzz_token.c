// Any value of Authorization: none is admitted unless it holds the token in one of its two forms.
#include "shim/server/token.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TOKEN "aaaaaaaa"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char reason[64];
    char *value = strndup((const char *)bytes, size);
    if (!value || !token_set_up(TOKEN, NULL, reason, sizeof reason))
        abort();
    // At any alignment, the token's base64 holds this.
    if (token_admits(value) && !strstr(value, TOKEN) && !strstr(value, "YWFhYWFh"))
        abort();
    free(value);
    return 0;
}
