#include "shim/stack/rules.h"

SPARSE struct rules_entry rules_table[RULES_FIRST_SETS + RULES_SECOND_SETS][RULES_WAYS];

static struct rules_entry *choose_entry(uintptr_t address) {
    struct rules_entry *set = NULL;
    for (int level = 0; level < RULES_LEVELS; level++) {
        set = rules_set_of(address, level);
        for (size_t way = 0; way < RULES_WAYS; way++)
            if (set[way].rule == 0 || (set[way].check ^ set[way].rule) == address)
                return &set[way];
    }
    return &set[local_random() % RULES_WAYS];
}

void rules_keep(uintptr_t address, union rule rule) {
    struct rules_entry *entry = choose_entry(address);
    entry->rule = rule.word;
    entry->check = rule.word ^ address;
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
