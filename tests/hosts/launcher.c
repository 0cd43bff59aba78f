// Runs each argument as a shell command, in turn.
#include <stdlib.h>

int main(int count, char **words) {
    int failures = 0;
    for (int i = 1; i < count; i++)
        failures += system(words[i]) != 0; // NOLINT(cert-env33-c)
    return failures;
}
