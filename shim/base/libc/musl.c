// glibc's checked functions, which the distribution's libiberty.a calls and musl lacks.
#include <stdarg.h>
#include <stdio.h>

#ifndef __GLIBC__

#define PRINTS(position) __attribute__((format(printf, position, position + 1)))

PRINTS(4) int __sprintf_chk(char *text, int level, size_t capacity, const char *format, ...);
PRINTS(5)
int __snprintf_chk(char *text, size_t size, int level, size_t capacity, const char *format, ...);

int __sprintf_chk(char *text, int level, size_t capacity, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, capacity, format, arguments);
    va_end(arguments);
    return length;
}

int __snprintf_chk(char *text, size_t size, int level, size_t capacity, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, size < capacity ? size : capacity, format, arguments);
    va_end(arguments);
    return length;
}

#endif
