// Any text, as the value of every setting.
#include "shim/base/config/settings.h"
#include "shim/base/config/value.h"
#include "shim/server/hosts.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *copy = strndup((const char *)bytes, size);
    const char *text = value_trim(copy);
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        int64_t number = 0;
        if (setting->parse && !settings_parse(setting, text, &number) && number != 0)
            abort();
        if (number < 0 && setting->number != &settings.dump_at)
            abort();
    }
    // A host name would go to the resolver, so only a Unix path is resolved.
    struct address address;
    if (address_parse(text, &address) && address.kind == ADDRESS_UNIX)
        address_resolve(&address);
    settings.exclude = size <= 64 ? text : NULL;
    settings_exclude("redis-server");
    hosts_admit(size <= 64 ? text : NULL, "app.example:6060");
    hosts_admit("app.example", text);
    free(copy);
    return 0;
}
