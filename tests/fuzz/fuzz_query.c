// Parameters, as a form and as JSON, on their way to the settings' parsers.
#include "shim/base/config/settings.h"
#include "shim/server/http/query.h"
#include "tests/unit/support/supply.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct supply supply;
    supply_start(&supply);
    const char *text = allocator_text(&supply.allocator, (const char *)bytes, size);
    struct query query = {.allocator = &supply.allocator};
    query_add_json(&query, text);
    query_add_form(&query, text);
    for (size_t i = 0; i < query.count; i++)
        if (strlen(query.pairs[i].name) + strlen(query.pairs[i].value) > size)
            abort();
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        const char *value = setting->is_live ? query_get(&query, setting->key) : NULL;
        int64_t number = 0;
        if (value && setting->parse(value, &number) && number < 0)
            abort();
    }
    supply_release(&supply);
    return 0;
}
