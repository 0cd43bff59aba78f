// Overwrites what follows each '=' in its arguments, as database clients do with a password, and
// waits for the end of its input.
//
// Lazy binding would leave a copy on the stack, among the registers that it saves.
// build: -Wl,-z,now
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile kept;

int main(int count, char **words) {
    for (int i = 0; i < count; i++) {
        char *password = strchr(words[i], '=');
        if (password)
            memset(password + 1, 'x', strlen(password + 1));
    }
    kept = malloc(8 << 20);
    setlinebuf(stdout);
    puts("ready");
    while (getchar() != EOF)
        ;
    return 0;
}
