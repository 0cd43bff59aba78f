#include "shim/server/group/roster.h"

#include "encoder/support/sort.h"

#include <fnmatch.h>

SERVER_STATE bool roster_is_full;
static SERVER_STATE struct member *members;

struct member *roster_first(void) {
    return members;
}

void roster_add(struct member *member) {
    member->next = members;
    members = member;
}

void roster_remove(struct member *member) {
    struct member **link = &members;
    while (*link != member)
        link = &(*link)->next;
    *link = member->next;
}

size_t roster_count(void) {
    size_t count = 0;
    for (const struct member *member = members; member; member = member->next)
        count += member->is_admitted;
    return count;
}

bool roster_selects(const struct selection *selection, const struct card *card) {
    return (!selection->pid || selection->pid == card->pid) &&
           (!selection->least_age || card->started <= clock_now() - selection->least_age) &&
           (!selection->glob || fnmatch(selection->glob, card->name, FNM_CASEFOLD) == 0);
}

int roster_compare(const struct card *left, const struct card *right) {
    int order = SORT_ORDER(left->is_wrapper, right->is_wrapper);
    return order ? order : SORT_ORDER(left->started, right->started);
}

bool roster_find_main(const struct selection *selection, struct card *main) {
    *main = card_own();
    bool is_found = roster_selects(selection, main);
    for (const struct member *member = members; member; member = member->next) {
        if (member->is_admitted && roster_selects(selection, &member->card) &&
            (!is_found || roster_compare(&member->card, main) < 0)) {
            *main = member->card;
            is_found = true;
        }
    }
    return is_found;
}
