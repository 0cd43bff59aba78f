#include "shim/group/rates.h"

#include "shim/report/report.h"

#include <inttypes.h>
#include <stdio.h>

static struct rates applied, of_group;

static bool is_valid(const struct setting *setting, int64_t value) {
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%" PRId64, value);
    return setting->is_live && setting->parse(text, &value);
}

void rates_apply(const struct rates *rates) {
    for (size_t i = 0; i < RATES_ROWS && settings_table[i].variable; i++) {
        struct rates_change change = rates->rows[i];
        if (change.time > applied.rows[i].time && is_valid(&settings_table[i], change.value)) {
            applied.rows[i] = change;
            settings_give(&settings_table[i], change.value);
            report_apply_settings();
        }
    }
}

void rates_remember(const struct rates *rates) {
    for (size_t i = 0; i < RATES_ROWS; i++)
        if (rates->rows[i].time > of_group.rows[i].time)
            of_group.rows[i] = rates->rows[i];
}

const struct rates *rates_of_group(void) {
    return &of_group;
}
