// While Python makes objects fast, the wrappers of their allocator are in only part of the time.
//
// The program's run is divided into windows, and of each eight we pick one at random. The
// wrappers are in for that one, and its samples weigh for all. Where a window ends does not depend
// on whether it was picked, so each allocation has the same chance, whatever the program's rhythm.
//
// The interpreter's other allocator, PyMem_Malloc, is called far less and is always wrapped. A
// window ends after a number of its calls, which makes most windows so short that they hold about
// one sample at most. In a loop that makes no such calls, the server thread ends each window.
#pragma once

#include "shim/runtimes/python/python.h"

// The wrappers report about how many calls they get, and the time that their samples take. They
// multiply both by their weight.
HOOK_SAFE void python_duty_cycle_note_calls(double count);
HOOK_SAFE void python_duty_cycle_note_sample(double time);

HOOK_SAFE void python_duty_cycle_end_window(void);

// The interpreter has mapped an arena. The wrappers are in for the rest of this window, with a
// weight of 1, so that no burst of growth is missed.
HOOK_SAFE void python_duty_cycle_note_growth(void);

// True for the first part of a process with PPROF_DIR. The cycle waits meanwhile, since a short job
// has too few windows for a comparison of its files to show much.
HOOK_SAFE bool python_duty_cycle_is_short_job(void);

// The operations that runtime.h describes.
SERVER_ONLY void python_duty_cycle_run(void);
HOOK_SAFE void python_duty_cycle_stop(void);
