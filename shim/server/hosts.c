#include "shim/server/hosts.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ",; \t\r\n\"'"

enum { NAME_SIZE = 256 };

// Copies the name out of NAME, NAME:PORT or [ADDRESS]:PORT, without a final dot. False if it is
// empty or too long.
static bool take_name(const char *text, size_t size, char name[NAME_SIZE]) {
    size_t digits = size;
    while (digits > 0 && text[digits - 1] >= '0' && text[digits - 1] <= '9')
        digits--;
    if (digits > 0 && text[digits - 1] == ':')
        size = digits - 1;
    size -= size > 0 && text[size - 1] == '.';
    if (size == 0 || size >= NAME_SIZE)
        return false;
    memcpy(name, text, size);
    name[size] = '\0';
    return true;
}

static bool is_ip_address(const char *name) {
    struct in6_addr unused;
    size_t size = strlen(name);
    if (name[0] != '[' || name[size - 1] != ']')
        return inet_pton(AF_INET, name, &unused) == 1;
    char address[NAME_SIZE] = "";
    memcpy(address, name + 1, strcspn(name + 1, "%]")); // a zone may follow it
    return inet_pton(AF_INET6, address, &unused) == 1;
}

// An entry may have been pasted as a URL.
static bool entry_matches(const char *entry, size_t size, const char *name) {
    const char *end = entry + size, *scheme_end = memmem(entry, size, "://", strlen("://"));
    if (scheme_end)
        entry = scheme_end + strlen("://");
    const char *path = memchr(entry, '/', (size_t)(end - entry));
    char glob[NAME_SIZE];
    return take_name(entry, (size_t)((path ? path : end) - entry), glob) &&
           fnmatch(glob, name, FNM_CASEFOLD) == 0;
}

bool hosts_admit(const char *list, const char *host) {
    char name[NAME_SIZE];
    if (!host || !*host)
        return true;
    if (!take_name(host, strlen(host), name))
        return false;
    if (strcasecmp(name, "localhost") == 0 || is_ip_address(name))
        return true;
    for (size_t size; list && *(list += strspn(list, SEPARATORS)); list += size) {
        size = strcspn(list, SEPARATORS);
        if (entry_matches(list, size, name))
            return true;
    }
    return false;
}
