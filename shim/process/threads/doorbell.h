// How a host thread wakes the server thread. It can't reach our descriptors, so it sends libc's
// private signal, which we keep blocked and poll through a signalfd. An event loop's alarm sends it
// too.
//
// The kernel wakes whoever polls a signalfd for every signal to any thread of the process, ticks
// included. While that happens often and our sockets are quiet, we sleep on the signal itself, and
// look at them a hundred times a second. So a ring is always heard at once.
#pragma once

#include "shim/base/libc.h"
#include "shim/process/signals/signal_bits.h"

#define DOORBELL_SIGNAL LIBC_PRIVATE_SIGNAL

// Does the work of task_await_events, and also ends at a ring. It may end sooner.
SERVER_ONLY void doorbell_await_events(int64_t deadline);

SERVER_ONLY void doorbell_close(void);
