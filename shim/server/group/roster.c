#include "shim/server/group/roster.h"

#include "shim/support/sort.h"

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

bool roster_selects(const struct selection *selection, const struct process_info *info) {
    return (!selection->pid || selection->pid == info->pid) &&
           (!selection->least_age || info->started <= clock_now() - selection->least_age) &&
           (!selection->glob || fnmatch(selection->glob, info->name, FNM_CASEFOLD) == 0);
}

int roster_compare(const struct process_info *left, const struct process_info *right) {
    int order = SORT_ORDER(left->is_wrapper, right->is_wrapper);
    return order ? order : SORT_ORDER(left->started, right->started);
}

bool roster_find_main(const struct selection *selection, struct process_info *main) {
    *main = process_info_own();
    bool is_found = roster_selects(selection, main);
    for (const struct member *member = members; member; member = member->next) {
        if (member->is_admitted && roster_selects(selection, &member->info) &&
            (!is_found || roster_compare(&member->info, main) < 0)) {
            *main = member->info;
            is_found = true;
        }
    }
    return is_found;
}
