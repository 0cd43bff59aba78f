// Unloads one library and loads another, with other frames and names, at the same address.

#include "tests/hosts/hazards/hazard.h"

static void alternate(void) {
    hazard_visit(hazard_arguments[1]);
    hazard_visit(hazard_arguments[2]);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_repeat(alternate);
    return hazard_end();
}
