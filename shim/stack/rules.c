#include "shim/stack/rules.h"

SPARSE struct rules_entry rules_table[1 << RULES_SET_BITS][RULES_WAYS];

void rules_keep(uintptr_t address, union rule rule) {
    struct rules_entry *set = rules_set_of(address);
    size_t way = 0;
    while (way < RULES_WAYS && set[way].rule != 0 && (set[way].check ^ set[way].rule) != address)
        way++;
    if (way == RULES_WAYS)
        way = local_random() % RULES_WAYS;
    set[way].rule = rule.word;
    set[way].check = rule.word ^ address;
}

void rules_forget(bool (*is_gone)(unsigned module_id)) {
    for (size_t set = 0; set < COUNT_OF(rules_table); set++) {
        for (size_t way = 0; way < RULES_WAYS; way++) {
            struct rules_entry *entry = &rules_table[set][way];
            if (is_gone(((union rule){.word = entry->rule}).module))
                entry->rule = entry->check = 0;
        }
    }
}
