// Spins with a pointer where its return address should be, as assembly with wrong unwind data seems
// to. The pointer is into anonymous memory, which is executable if the argument is "code".
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

void spin_under(void *caller);

__asm__(".text\n"
        ".type spin_under, %function\n"
        "spin_under:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "mov %rdi, (%rsp)\n"
        "1: jmp 1b\n"
#else
        "mov x30, x0\n"
        "1: b 1b\n"
#endif
        ".cfi_endproc\n"
        ".size spin_under, . - spin_under\n");

int main(int count, char **arguments) {
    int protection = PROT_READ | (count > 1 && strcmp(arguments[1], "code") == 0 ? PROT_EXEC : 0);
    char *page = mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    puts("ready");
    fflush(stdout);
    spin_under(page + 64);
}
