// Allocates from mimalloc and frees at once. With -flto, mi_free is copied into `loop`.
#include "tests/hosts/known/known.h"

void *mi_malloc(size_t size);
void mi_free(void *block);

static void *(*volatile allocate)(size_t) = mi_malloc;
__attribute__((used)) static void (*volatile release)(void *) = mi_free;

SITE void loop(void) {
    for (int i = 0; i < 2000000; i++)
        mi_free(allocate(1000));
}

SITE void spin(void) {
    for (int64_t end = known_cpu() + SECOND / 2; known_cpu() < end;)
        loop();
}

int main(void) {
    static const struct scene scenes[] = {{"loop", loop}, {"spin", spin}};
    return known_serve(scenes, COUNT(scenes));
}
