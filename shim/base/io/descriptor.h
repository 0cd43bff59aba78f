// The server thread's open files and sockets.
//
// They live in a descriptor table of that thread's own, which the host can't see, close, exhaust or
// inherit. Where the kernel refuses us one, they take high numbers in the host's table, and each is
// checked before use. Either way one can be lost, so ask for its number after every yield.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <sys/types.h>

// Zero is a closed descriptor. It must not move while open.
struct descriptor {
    bool open;
    int number;
    dev_t device;
    ino_t inode;
    struct descriptor *next, **link;
};

// Takes over what open, socket or accept returned. False, with errno kept, if that was -1.
SERVER_ONLY bool descriptor_adopt(struct descriptor *descriptor, int number);

// The number to give the kernel, or -1 if it is closed or lost.
SERVER_ONLY int descriptor_number(struct descriptor *descriptor);

SERVER_ONLY void descriptor_close(struct descriptor *descriptor);

// Closes the file but keeps the record, so that its owner's next descriptor_number gives -1.
SERVER_ONLY void descriptor_lose(struct descriptor *descriptor);

// Every open descriptor, through `next`.
SERVER_ONLY struct descriptor *descriptor_first(void);

// Gives this thread its own table, holding only `also` (or -1). False if the kernel refuses.
SERVER_ONLY bool descriptor_leave_host_table(int also);

// True while the server thread uses the host's table: before it has left, or if it could not.
SIGNAL_SAFE bool descriptor_table_is_shared(void);

// In a forked child: closes what it inherited of ours from a shared table.
HOOK_SAFE void descriptor_after_fork(void);

// False if a sandbox refuses both close_range and unshare. A new thread can still be cloned with a
// copy of the table; it calls descriptor_note_copied_table before descriptor_leave_host_table.
HOOK_SAFE bool descriptor_may_leave_host_table(void);
SERVER_ONLY void descriptor_note_copied_table(bool is_copy);
