// The main job in miniature, for any libc and processor: keeps 64 MiB, then computes until killed.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCKS = 16, BLOCK_SIZE = 4 << 20 };

static void *volatile kept[BLOCKS];
static volatile unsigned long sink;

__attribute__((noinline)) static void keep_memory(void) {
    for (int index = 0; index < BLOCKS; index++)
        kept[index] = malloc(BLOCK_SIZE);
}

__attribute__((noinline)) static void compute(void) {
    for (unsigned long round = 0; round < 1000000; round++)
        sink += round;
}

int main(void) {
    keep_memory();
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (;;)
        compute();
}
