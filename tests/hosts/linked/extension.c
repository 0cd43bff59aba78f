// A Python extension that keeps its memory in the allocator that it is linked with. TAKE and GIVE
// name that allocator's functions. Its constructor allocates, and starts a thread that goes on.
#include <Python.h>

#include "tests/hosts/known/known.h"

#ifndef TAKE
#define TAKE mi_malloc
#define GIVE mi_free
#endif

void *TAKE(size_t size);
void GIVE(void *block);

// Blocks this large are always sampled at the default rate.
static void *first, *kept;
static pthread_t churner;
static int is_unloading;

SITE void *churn(void *unused) {
    while (!__atomic_load_n(&is_unloading, __ATOMIC_RELAXED)) {
        GIVE(TAKE(16 * MIB));
        known_sleep(MILLISECOND);
    }
    return unused;
}

__attribute__((constructor)) SITE void load(void) {
    first = TAKE(16 * MIB);
    churner = known_start(churn, NULL);
}

__attribute__((destructor)) SITE void unload(void) {
    __atomic_store_n(&is_unloading, 1, __ATOMIC_RELAXED);
    pthread_join(churner, NULL);
    GIVE(first);
}

SITE PyObject *keep(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    kept = TAKE(32 * MIB);
    Py_RETURN_NONE;
}

SITE PyObject *drop(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    GIVE(kept);
    Py_RETURN_NONE;
}

// NOLINTNEXTLINE(readability-identifier-naming): Python looks for this name
PyMODINIT_FUNC PyInit_libextension(void) {
    static PyMethodDef methods[] = {
        {"keep", keep, METH_NOARGS, NULL}, {"drop", drop, METH_NOARGS, NULL}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "libextension",
                                 .m_methods = methods};
    return PyModule_Create(&module);
}
