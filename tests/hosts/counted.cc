// Allocates a known number of bytes through malloc, new and new[], in threads that end, in one that
// does not, and in a forked child. Usage: counted BLOCKS SIZE, for each of 12 parts.
#include <cstdlib>
#include <semaphore.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static long blocks, size;
static void *volatile seen;

__attribute__((noinline)) static void churn() {
    for (long i = 0; i < blocks; i++) {
        void *block = seen = i % 3 == 0   ? malloc(size)
                             : i % 3 == 1 ? operator new(size)
                                          :
                                          operator new[](size);
        i % 3 == 0 ? free(block) : i % 3 == 1 ? operator delete(block) : operator delete[](block);
    }
}

int main(int, char **words) {
    blocks = atol(words[1]);
    size = atol(words[2]);
    churn();
    if (fork() == 0) {
        churn();
        return 0;
    }
    for (int i = 0; i < 9; i++)
        std::thread(churn).join();
    static sem_t is_done;
    sem_init(&is_done, 0, 0);
    std::thread([] {
        churn();
        sem_post(&is_done);
        pause();
    }).detach();
    sem_wait(&is_done);
    wait(nullptr);
}
