// For programs that test symbols without shim/process/: any file as a module that is no longer
// loaded. Include it once. A program that links that folder gets its real functions, which say the
// same of such a module.
#pragma once

#include "shim/base/clock.h"
#include "shim/process/modules.h"
#include "shim/process/patch.h"

#include <sys/stat.h>

__attribute__((weak)) bool modules_read(const struct module *module, uintptr_t address, void *bytes,
                                        size_t size) {
    (void)module, (void)address, (void)bytes, (void)size;
    return false;
}

__attribute__((weak)) const struct module *modules_get(unsigned id) {
    (void)id;
    return NULL;
}

// Each has a new serial, so nothing about it is cached.
static inline struct module unloaded_module(const char *path) {
    static uint64_t last_serial;
    struct stat status = {0};
    stat(path, &status);
    return (struct module){
        .serial = ++last_serial,
        .file = {status.st_dev, status.st_ino, status.st_size, clock_nanoseconds(status.st_mtim)},
        .name = path,
        .path = path};
}

__attribute__((weak)) bool patch_touches(uintptr_t start, size_t size) {
    (void)start, (void)size;
    return false;
}
