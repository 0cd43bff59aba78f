// Believes that every descriptor in the process is its own.

#include <dirent.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/hosts/hazards/hazard.h"

enum { LIMIT = 1024, FIRST = 3 };

static int file;

static void list_descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    CHECK(count == FIRST + 1 && dirfd(directory) == FIRST && closedir(directory) == 0);
    hazard_work();
}

static void close_all(void) {
    if (syscall(SYS_close_range, FIRST, ~0U, 0) != 0)
        for (int descriptor = FIRST; descriptor < LIMIT; descriptor++)
            close(descriptor);
}

// Every number then names one file, so any stray read, write or close shows.
static void fill_with_one_file(void) {
    file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(file == FIRST && pwrite(file, "precious", 8, 0) == 8);
    for (int descriptor = FIRST + 1; descriptor < LIMIT; descriptor++)
        CHECK(dup2(file, descriptor) == descriptor);
}

static void check_untouched(void) {
    hazard_work_a_while();
    struct stat status;
    CHECK(lseek(file, 0, SEEK_CUR) == 0 && fstat(file, &status) == 0 && status.st_size == 8);
    for (int descriptor = FIRST; descriptor < LIMIT; descriptor++)
        CHECK(fcntl(descriptor, F_GETFD) == 0);
    FAILS_WITH(dup(file), EMFILE);
}

static void listen_and_accept(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(listener == FIRST && bind(listener, (void *)&address, size) == 0);
    CHECK(listen(listener, 1) == 0 && getsockname(listener, (void *)&address, &size) == 0);
    CHECK(connect(client, (void *)&address, size) == 0);
    hazard_work_a_while();
    CHECK(accept(listener, NULL, NULL) == FIRST + 2);
    for (int descriptor = FIRST; descriptor <= FIRST + 2; descriptor++)
        CHECK(close(descriptor) == 0);
}

static int early_pipe[2];

static void open_early(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "end_of_file") == 0)
        CHECK(pipe(early_pipe) == 0);
}
__attribute__((section(".preinit_array"), used)) static void (*preinit)(int, char **) = open_early;

int main(int count, char **arguments) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    hazard_begin(count, arguments);
    if (hazard_is("expects_3")) {
        hazard_repeat(list_descriptors);
    } else if (hazard_is("end_of_file")) {
        // A copy of the write end in any other table would keep the pipe open.
        char byte;
        CHECK(close(early_pipe[1]) == 0 && read(early_pipe[0], &byte, 1) == 0);
    } else if (hazard_is("listens")) {
        close_all();
        hazard_repeat(listen_and_accept);
    } else {
        close_all();
        fill_with_one_file();
        hazard_repeat(check_untouched);
    }
    return hazard_work_to_the_end();
}
