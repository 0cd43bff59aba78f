#include "shim/profiles/threadcreate.h"

struct tally threadcreate_tally = TALLY_OF(1);

stack_id threadcreate_capture(void) {
    return tally_stack_here(&threadcreate_tally);
}

void threadcreate_count(stack_id creator) {
    tally_add(tally_row(&threadcreate_tally, creator, (struct tally_label){{0}}), 0, 1);
}
