#include "shim/output/quit.h"

#include "shim/base/clock.h"
#include "shim/base/io/log.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/thread_dump.h"

#define TIMEOUT (10 * SECOND)

// The server thread writes the text, and the handler prints it, since only the host's threads have
// stderr. It lasts until the next dump, which only the holder of is_dumping asks for.
static SERVER_STATE struct arena arena;
static SERVER_STATE struct buffer text;
static SERVER_STATE _Atomic bool is_dumping;

static void write_dump(void) {
    arena_release(&arena);
    text = (struct buffer){.allocator = &arena.allocator};
    thread_dump_write(&arena, &text, NULL);
}

static void on_quit(int number, siginfo_t *information, void *context) {
    static const char title[] = "SIGQUIT: quit\n\n";
    if (!atomic_exchange(&is_dumping, true)) {
        // This thread appears as waiting here, above whatever the signal interrupted.
        struct wait wait;
        wait_begin(&wait, WAIT_OTHER, 0, NULL);
        bool is_written = server_jobs_ask(SERVER_JOB_DUMP_THREADS, clock_now() + TIMEOUT);
        wait_end(&wait, true);
        if (is_written) {
            log_write(title, sizeof title - 1);
            log_write(text.bytes, text.size);
        }
        is_dumping = false;
    }
    signal_pass_on(number, information, context);
}

void quit_start(void) {
    server_jobs_assign(SERVER_JOB_DUMP_THREADS, write_dump, NULL);
    signal_action_claim(SIGQUIT, on_quit);
}
