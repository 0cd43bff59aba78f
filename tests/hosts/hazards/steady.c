// Does nothing unusual, for hazards that come from outside.

#include "tests/hosts/hazards/hazard.h"

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    return hazard_work_to_the_end();
}
