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
