// Works and sleeps beneath frames, code and unwind tables that another thread keeps taking away.
// The variants are what a program may do with the signals that a read of them would raise.

#include <link.h>
#include <setjmp.h>
#include <spawn.h>

#include "tests/hosts/hazards/stack/trampolines.h"
#include "tests/hosts/hazards/stack/vandal.h"

enum { CHAIN = 3, SIGNAL_STACK = 256 << 10 };
#define REMOTE ((char *)(UINT64_C(1) << 37))

static void (*call_in_plugin)(hazard_step);
static pthread_barrier_t prepared;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static pthread_t workers[2];
static int sent_count;

static __thread char *own_chain;
static __thread sigjmp_buf *expected_fault;

// Frames that lead from each page to the next.
static void chain(char *pages, bool is_remote) {
    for (int index = 0; index < CHAIN; index++) {
        char **frame = (char **)(pages + (size_t)index * VANDAL_PAGE);
        frame[0] = index + 1 < CHAIN ? (char *)frame + VANDAL_PAGE : NULL;
        frame[1] = (char *)trusts_frame_pointer + 8;
    }
    CHECK(pthread_mutex_lock(&adding) == 0);
    vandal_add(pages, (size_t)CHAIN * VANDAL_PAGE, PROT_READ | PROT_WRITE, is_remote);
    CHECK(pthread_mutex_unlock(&adding) == 0);
}

// Its ELF header, symbols and unwind tables.
static int add_tables(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    for (int index = 0; strcmp(object->dlpi_name, path) == 0 && index < object->dlpi_phnum;
         index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD && segment->p_flags == PF_R)
            vandal_add((char *)object->dlpi_addr + segment->p_vaddr, VANDAL_PAGE, PROT_READ, false);
    }
    return 0;
}

static void on_fault(int number, siginfo_t *information, void *context) {
    (void)number, (void)context;
    if (information->si_code == SI_TKILL) {
        ADD(sent_count, 1);
        return;
    }
    CHECK(expected_fault && information->si_addr == (void *)16);
    siglongjmp(*expected_fault, 1);
}

static void fault_on_purpose(void) {
    static int *volatile nowhere = (int *)16;
    sigjmp_buf back;
    expected_fault = &back;
    if (!sigsetjmp(back, 1)) {
        *nowhere = 1;
        CHECK(!"handled");
    }
    expected_fault = NULL;
}

static void handle_faults(int (*set)(int, const struct sigaction *, struct sigaction *)) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(set(SIGSEGV, &action, NULL) == 0 && set(SIGBUS, &action, NULL) == 0);
}

FRAME static void work_or_nap(void) {
    if (random() % 8 == 0)
        usleep(500);
    hazard_work();
    for (int round = 0; round < 8; round++)
        hazard_allocate();
}

FRAME static void beneath_the_plugin(void) {
    call_in_plugin(work_or_nap);
    KEEP(0);
}

FRAME static void beneath_everything(void) {
    beneath_the_plugin();
    trusts_frame_pointer(beneath_the_plugin, REMOTE);
    trusts_frame_pointer(work_or_nap, own_chain);
    no_rules(work_or_nap, own_chain);
    KEEP(0);
}

static bool works_in_handler(void) {
    return hazard_is("in_handler") || hazard_is("on_signal_stack");
}

static void in_handler(int number) {
    (void)number;
    beneath_everything();
}

static void work_until_stopped(void) {
    pthread_barrier_wait(&prepared);
    while (!LOAD(hazard_stopping)) {
        if (works_in_handler())
            CHECK(raise(SIGUSR1) == 0);
        else
            beneath_everything();
        if (hazard_is("handled") || hazard_is("replaced"))
            fault_on_purpose();
    }
    pthread_barrier_wait(&prepared);
}

// Beneath a part of its own stack, and beneath generated code, which it needs again only at the
// end.
static void *work(void *code) {
    char pages[(CHAIN + 1) * VANDAL_PAGE];
    own_chain = (char *)(((uintptr_t)pages + VANDAL_PAGE - 1) & -VANDAL_PAGE);
    chain(own_chain, false);
    stack_t stack = {.ss_sp = hazard_map_stack(SIGNAL_STACK), .ss_size = SIGNAL_STACK};
    if (hazard_is("blocked"))
        hazard_mask_all(SIG_BLOCK);
    else if (hazard_is("on_signal_stack") || hazard_is("handled"))
        CHECK(sigaltstack(&stack, NULL) == 0);
    ((trampoline)code)(work_until_stopped, own_chain);
    own_chain = NULL;
    return NULL;
}

static void change_actions(void) {
    CHECK(signal(SIGSEGV, SIG_IGN) != SIG_ERR && signal(SIGBUS, SIG_IGN) != SIG_ERR);
    hazard_compute(20);
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_IGN && sysv_signal(SIGBUS, SIG_DFL) == SIG_IGN);
    hazard_compute(20);
    handle_faults(sigaction);
    vandal_strike();
}

// None may be lost, or come twice. This is before the vandal starts, since the kernel merges a
// signal that is sent with a fault of the same number.
static void send_faults(void) {
    for (int count = 0; count < 200; count++) {
        CHECK(pthread_kill(workers[count % 2], count % 4 < 2 ? SIGSEGV : SIGBUS) == 0);
        while (LOAD(sent_count) == count)
            usleep(100);
        CHECK(LOAD(sent_count) == count + 1);
    }
}

// As daemons do, it ignores what it can, and a child must inherit that.
static void spawn_with_faults_ignored(void) {
    pid_t child;
    char *words[] = {"sh", "-c", "kill -BUS $$", NULL}, *none[] = {NULL};
    CHECK(signal(SIGBUS, SIG_IGN) != SIG_ERR && signal(SIGSEGV, SIG_IGN) != SIG_ERR);
    CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, words, none) == 0 && hazard_wait(child) == 0);
}

static void strike_often(void) {
    for (int round = 0; round < 20; round++)
        (hazard_is("changed") ? change_actions : vandal_strike)();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    call_in_plugin = hazard_find(hazard_open(arguments[2], RTLD_LOCAL), "plugin_call");
    dl_iterate_phdr(add_tables, arguments[2]);
    char *code = REMOTE + (size_t)CHAIN * VANDAL_PAGE;
    CHECK(mmap(REMOTE, (size_t)(CHAIN + 1) * VANDAL_PAGE, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == REMOTE);
    chain(REMOTE, true);
    memcpy(code, no_rules, (uintptr_t)no_rules_end - (uintptr_t)no_rules);
    __builtin___clear_cache(code, code + VANDAL_PAGE);
    CHECK(mprotect(code, VANDAL_PAGE, PROT_READ | PROT_EXEC) == 0);
    vandal_add(code, VANDAL_PAGE, PROT_READ | PROT_EXEC, true);

    // A library that is opened with RTLD_DEEPBIND calls libc's own sigaction, as this does.
    if (hazard_is("replaced"))
        handle_faults(hazard_find(hazard_open("libc.so.6", RTLD_NOLOAD), "sigaction"));
    else if (!hazard_is("plain") && !hazard_is("blocked") && !hazard_is("in_handler"))
        handle_faults(sigaction);
    struct sigaction action = {.sa_handler = in_handler,
                               .sa_flags = hazard_is("on_signal_stack") ? SA_ONSTACK : 0};
    sigfillset(&action.sa_mask);
    CHECK(!works_in_handler() || sigaction(SIGUSR1, &action, NULL) == 0);

    CHECK(pthread_barrier_init(&prepared, NULL, COUNT(workers) + 1) == 0);
    for (int index = 0; index < COUNT(workers); index++)
        workers[index] = hazard_spawn(work, code);
    pthread_barrier_wait(&prepared);
    if (hazard_is("sent"))
        send_faults();
    if (hazard_is("ignored"))
        hazard_repeat_beside(spawn_with_faults_ignored, strike_often, hazard_work);
    else
        hazard_repeat(strike_often);
    STORE(hazard_stopping, true);
    pthread_barrier_wait(&prepared);
    for (int index = 0; index < COUNT(workers); index++)
        hazard_join(workers[index]);
    return hazard_end();
}
