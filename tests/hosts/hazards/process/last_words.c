// Ends in a way that work done in its exit could spoil: `last_words HOW`.

#include "tests/hosts/hazards/hazard.h"

static char *volatile table;

static bool is_main_asleep(void) {
    char text[256] = "";
    int file = open("/proc/self/stat", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strstr(text, ") S");
}

// A plain exit never sleeps after the destructors.
static void *use_table_late(void *unused) {
    while (table || !is_main_asleep())
        usleep(100);
    KEEP(*table); // NOLINT(clang-analyzer-core.NullDereference)
    return unused;
}

__attribute__((destructor)) static void destroy_table(void) {
    table = NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    if (strcmp(arguments[1], "unflushed") == 0) {
        fputs("saved", fopen("result", "w"));
        puts("for nobody");
    } else if (strcmp(arguments[1], "title") == 0) {
        char **last = environ;
        while (last[1])
            last++;
        memset(arguments[0], 0, (size_t)(strchr(*last, '\0') - arguments[0]));
    } else {
        table = "a table";
        hazard_spawn(use_table_late, NULL);
    }
    return 0;
}
