#include "shim/output/tree/collector.h"

#include "shim/base/io/proc_stat.h"
#include "shim/base/memory/pages.h"
#include "shim/group/peer.h"
#include "shim/output/tree/binaries.h"
#include "shim/output/tree/digest.h"
#include "shim/output/tree/sums.h"
#include "shim/process/self.h"
#include "shim/support/path.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define HELLO_TIMEOUT (3 * SECOND)
#define LARGEST_SECTION (8 * MIB)

// How often /proc is asked about the root: seldom while its channel would tell of its end.
#define WATCH_GAP (20 * MILLISECOND)
#define IDLE_WATCH_GAP SECOND

// Once the root has ended, the others are heard until they have been silent this long. A signal may
// have reached them all.
#define GRACE (100 * MILLISECOND)
#define GRACE_AFTER_SIGNAL (500 * MILLISECOND)
#define LONGEST_GRACE (2 * SECOND)

// The root is not kept waiting longer than this for a reader of stderr.
#define STDERR_TIMEOUT SECOND

static struct descriptor listener, root_status;
static struct task *watcher;
static size_t connection_count;                     // less the root's last
static const struct census_process *connected_root; // or NULL
static int64_t last_heard;
static bool is_done;
static int64_t root_cpu;
static struct digest_end end;

// Reads one process's frames until it hangs up.
static void follow(struct channel *channel, struct census_process *process) {
    struct arena arena;
    arena_start(&arena);
    struct buffer section = {.allocator = &arena.allocator};
    for (struct channel_frame message;
         channel_receive(channel, &message, NEVER) && !is_done && section.size < LARGEST_SECTION;) {
        last_heard = clock_now();
        if (message.kind == CHANNEL_OFFER_BUILD) {
            channel_send(channel, CHANNEL_NAMES, 0, "y", binaries_accept(&message, channel->peer));
        } else if (message.kind == CHANNEL_TIME && message.size == sizeof process->figures) {
            memcpy(&process->figures, message.bytes, message.size);
        } else {
            buffer_append(&section, message.bytes, message.size);
        }
        if (message.kind != CHANNEL_END)
            continue;
        if (message.call == LINK_CAVEAT)
            census_add_caveat(process, buffer_text(&section));
        else if (message.call < LINK_PROFILES)
            sums_add((enum link_section)message.call, &section, process);
        arena_release(&arena);
        section = (struct buffer){.allocator = &arena.allocator};
    }
    arena_release(&arena);
}

static void serve_process(struct channel *channel, const struct link_hello *hello) {
    struct census_process *process = census_enter(channel->peer.pid, hello);
    if (!process)
        return;
    if (channel->peer.pid == link_own.root)
        connected_root = process;
    channel_send(channel, CHANNEL_VERDICT, 0, &link_own.answer, sizeof link_own.answer);
    follow(channel, process);
    census_leave(process);
    if (process == connected_root) {
        connected_root = NULL;
        task_wake(watcher);
    }
}

static void serve(void *number) {
    struct channel channel;
    struct link_hello hello;
    channel_open(&channel, (int)(intptr_t)number);
    peer_identify(&channel);
    bool is_ours = channel_expect(&channel, CHANNEL_HELLO, &hello, sizeof hello,
                                  clock_now() + HELLO_TIMEOUT) &&
                   hello.password == link_own.password && !is_done;
    hello.name[sizeof hello.name - 1] = '\0';
    if (is_ours && !hello.is_end)
        serve_process(&channel, &hello);
    connection_count--;
    if (is_ours && hello.is_end && channel.peer.pid == link_own.root) {
        end.is_announced = true;
        end.signal = hello.signal;
        end.usage = hello.usage;
        task_wake(watcher);
        task_sleep(NEVER);
    }
    channel_close(&channel);
}

static void keep_accepting(void *unused) {
    (void)unused;
    for (;;) {
        long number = KERNEL(accept4, descriptor_number(&listener), NULL, NULL, SOCK_NONBLOCK);
        if (number == -EAGAIN)
            task_wait(&listener, POLLIN, NEVER);
        else if (number < 0)
            task_pause(clock_now() + WATCH_GAP);
        else if (task_start(serve, (void *)number))
            connection_count++;
        else
            KERNEL(close, number);
    }
}

static int64_t time_with_children(const struct proc_stat *stat, enum proc_stat_field own,
                                  enum proc_stat_field children) {
    return (proc_stat_number(stat, own) + proc_stat_number(stat, children)) * PROC_STAT_TICK;
}

// A root that does not announce its end leaves only the last reading of its times.
static void await_root(void) {
    for (struct proc_stat stat; !end.is_announced && proc_stat_read_again(&stat, &root_status);) {
        end.usage.user = time_with_children(&stat, PROC_STAT_USER, PROC_STAT_CHILDREN_USER);
        end.usage.system = time_with_children(&stat, PROC_STAT_SYSTEM, PROC_STAT_CHILDREN_SYSTEM);
        snprintf(end.last_name, sizeof end.last_name, "%s", stat.name);
        // The first thread is a zombie too if it has only ended before the others.
        if (*stat.state == 'Z' && proc_stat_number(&stat, PROC_STAT_THREADS) <= 1)
            break;
        task_pause(clock_now() + (connected_root ? IDLE_WATCH_GAP : WATCH_GAP));
    }
}

// The root's own channel stays open while it waits for us.
static bool have_all_reported(void) {
    return connection_count <= (connected_root && connected_root->figures.state == LINK_EXITS);
}

static void await_others(void) {
    int64_t began = last_heard = clock_now(), grace = end.signal ? GRACE_AFTER_SIGNAL : GRACE;
    // Two pauses give the loop a whole turn, however long this process was kept from running.
    for (int quiet_turns = 0; quiet_turns < 2 && clock_now() < began + LONGEST_GRACE;) {
        task_pause(clock_now() + MILLISECOND / 2);
        quiet_turns = have_all_reported() || clock_now() > last_heard + grace ? quiet_turns + 1 : 0;
    }
}

static bool await_stderr(struct timespec *timeout) {
    struct pollfd entry = {STDERR_FILENO, .events = POLLOUT};
    return KERNEL(ppoll, &entry, 1, timeout) > 0;
}

static void print(const char *text, size_t size) {
    struct timespec timeout = clock_timespec(STDERR_TIMEOUT);
    if (!await_stderr(&timeout))
        descriptor_leave_host_table(STDERR_FILENO); // which hangs up on the root
    for (long count = 0; size > 0 && (count >= 0 || count == -EAGAIN) && await_stderr(NULL);) {
        if ((count = KERNEL(write, STDERR_FILENO, text, size)) > 0) {
            text += count;
            size -= (size_t)count;
        }
    }
}

static void watch(void *is_printed) {
    await_root();
    end.elapsed = clock_now() - self.started;
    await_others();
    is_done = true;
    struct arena arena;
    arena_start(&arena);
    struct buffer text = {.allocator = &arena.allocator};
    digest_write(&arena, &text, &end);
    if (arena.allocator.failed || !text.size) {
        static const char excuse[] = "pprofshim: there was no memory for the summary\n";
        print(excuse, strlen(excuse));
    } else {
        print(text.bytes, text.size);
    }
    *(bool *)is_printed = true;
}

int collector_open(const struct collector_root *root) {
    descriptor_note_copied_table(true);
    descriptor_leave_host_table(STDERR_FILENO);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    KERNEL(prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);

    char path[64];
    snprintf(path, sizeof path, "/proc/%s/stat", root->number);
    int number = (int)KERNEL(openat, AT_FDCWD, path, O_RDONLY);
    if (!descriptor_adopt(&root_status, number) ||
        !descriptor_adopt(&listener, number = link_listen()))
        return -number;
    end.usage_at_start = root->usage;
    root_cpu = root->cpu;
    return 0;
}

// Or pgrep, pidof and killall would take this process for a second instance of the program.
static void take_own_name(void) {
    static const char name[] = "pprofshim";
    KERNEL(prctl, PR_SET_NAME, name);
    struct proc_stat stat;
    if (!proc_stat_read(&stat, "/proc/self/stat"))
        return;
    int64_t start = proc_stat_number(&stat, PROC_STAT_ARGUMENTS_START);
    int64_t size = proc_stat_number(&stat, PROC_STAT_ARGUMENTS_END) - start;
    if (size > 0)
        strncpy((char *)start, name, (size_t)size - 1);
}

void collector_run(void) {
    // The file that was run is a script's own, where argv[0] is its interpreter.
    const char *path = (const char *)getauxval(AT_EXECFN);
    snprintf(end.name, sizeof end.name, "%s", path ? path_base_name(path) : self.name);
    self_after_fork();
    pages_after_fork();
    take_own_name();
    KERNEL(setsid); // so as to outlast a SIGKILL to the root's process group
    bool is_printed = false;
    if (!census_start(root_cpu) || !task_start(keep_accepting, NULL) ||
        !(watcher = task_start(watch, &is_printed)))
        return;
    while (!is_printed)
        task_turn(&(struct descriptor){0}, NEVER);
}
