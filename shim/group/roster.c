#include "shim/group/roster.h"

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

static bool matches_glob(const struct selection *selection, const struct process_info *info) {
    for (size_t i = 0; i < selection->titled_count; i++)
        if (selection->titled[i] == info->identity)
            return true;
    return fnmatch(selection->glob, info->name, FNM_CASEFOLD) == 0;
}

bool roster_selects(const struct selection *selection, const struct process_info *info) {
    return (!selection->pid || selection->pid == info->pid) &&
           (!selection->least_age || info->started <= clock_now() - selection->least_age) &&
           (!selection->glob || matches_glob(selection, info));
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

// Above the largest pid that the kernel gives.
enum { PID_STEP = 10000000 };

// A process that has just called exec may join again before its old connection is seen to close.
static bool clashes(const struct process_info *joiner, int64_t pid,
                    const struct process_info *other) {
    return other->pid == pid &&
           (other->local_pid != joiner->local_pid || other->pid_namespace != joiner->pid_namespace);
}

int64_t roster_unique_pid(const struct process_info *joiner) {
    struct process_info own = process_info_own();
    for (int64_t pid = joiner->pid;; pid += PID_STEP) {
        bool is_taken = clashes(joiner, pid, &own);
        for (const struct member *member = members; member; member = member->next)
            is_taken |= &member->info != joiner && clashes(joiner, pid, &member->info);
        if (!is_taken)
            return pid;
    }
}
