// Exports the names that a runtime is known by, with nothing true behind them.
// build: -rdynamic
#include <stdio.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
#ifdef V8
const char *version(void) __asm__("_ZN2v82V810GetVersionEv");
const char *version(void) {
    return V8;
}
#else
#ifndef PYTHON
#define PYTHON 0
#endif
const unsigned long Py_Version = PYTHON;
char _PyRuntime[4096], PyCode_Type[512], PyUnicode_Type[512];
void _PyEval_EvalFrameDefault(void);
void _PyEval_EvalFrameDefault(void) {}
#endif
// NOLINTEND(bugprone-reserved-identifier)

int main(void) {
    puts("ready");
    fflush(stdout);
    return getchar() == 0;
}
