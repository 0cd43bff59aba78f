// Python's names for the functions that Cython writes: `__pyx_pw_4lxml_5etree_8_Element_5append` is
// `lxml.etree._Element.append`. A function's wrapper, its body and its fused variants share one.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"
#include "shim/symbols/text.h"

// Rewrites `name` if it is one of Cython's. `module` is the base name of the file that has it.
SERVER_ONLY void cython_demangle(char name[TEXT_SIZE], const char *module);

// The symbol of a generator's or a coroutine's body has only numbers for a name. This gives each
// such target the symbol of the function that it belongs to, from the image's .symtab.
SERVER_ONLY void cython_name_generators(struct image *image, const struct targets *targets);
