#include "shim/base/config/address.h"

#include "shim/base/config/value.h"
#include "shim/support/hash.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char LOOPBACK[] = "127.0.0.1";

static const char *after_prefix(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool set_host(struct address *address, const char *host, size_t length) {
    if (length >= sizeof address->host)
        return false;
    memcpy(address->host, host, length);
    address->host[length] = '\0';
    return true;
}

static bool parse_port(const char *text, struct address *address) {
    size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    if (digits == 0 || digits > strlen("65535") ||
        (*rest && strcmp(rest, "/") != 0 && !after_prefix(rest, "/debug/pprof")))
        return false;
    address->port = (unsigned)strtoul(text, NULL, 10);
    return address->port <= UINT16_MAX;
}

static bool parse_tcp(const char *text, struct address *address) {
    static const char *const schemes[] = {"http://", "https://", "tcp://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (after_prefix(text, schemes[i]))
            text = after_prefix(text, schemes[i]);
    address->kind = ADDRESS_TCP;
    if (parse_port(text, address))
        return set_host(address, LOOPBACK, strlen(LOOPBACK));

    bool bracketed = *text == '[';
    text += bracketed;
    size_t length = strcspn(text, bracketed ? "]" : ":");
    const char *colon = text + length + (bracketed && text[length]);
    if (*colon != ':' || !parse_port(colon + 1, address) || !set_host(address, text, length) ||
        (bracketed && !strchr(address->host, ':')))
        return false;
    for (char *next = address->host; *next; next++) {
        if (!isalnum((unsigned char)*next) && !strchr(".-_:%*", *next))
            return false;
        *next = (char)tolower((unsigned char)*next);
    }
    if (strcmp(address->host, "localhost") == 0)
        return set_host(address, LOOPBACK, strlen(LOOPBACK));
    return strcmp(address->host, "*") != 0 || set_host(address, "", 0);
}

bool address_parse(const char *text, struct address *address) {
    *address = (struct address){0};
    int64_t on;
    if (value_switch(text, &on))
        return !on;
    const char *path = after_prefix(text, "unix:");
    if (!path)
        return parse_tcp(text, address);
    path += after_prefix(path, "//") ? 2 : 0;
    address->kind = ADDRESS_UNIX;
    return *path && set_host(address, path, strlen(path));
}

// A relative path is fixed now, since the host may change directory. '@' begins an abstract name.
static const char *resolve_unix(struct address *address) {
    struct sockaddr_un *socket = (struct sockaddr_un *)&address->socket;
    char directory[PATH_MAX] = "";
    bool is_abstract = address->host[0] == '@';
    bool is_relative = !is_abstract && address->host[0] != '/' && getcwd(directory, PATH_MAX);
    size_t length = (size_t)snprintf(socket->sun_path, sizeof socket->sun_path, "%s%s%s", directory,
                                     is_relative ? "/" : "", address->host);
    if (length >= sizeof socket->sun_path)
        return "a Unix socket's full path may be 107 bytes at most";
    snprintf(address->text, sizeof address->text, "unix:%s", socket->sun_path);
    socket->sun_family = AF_UNIX;
    const char *slash = is_abstract ? NULL : strrchr(socket->sun_path, '/');
    struct stat status;
    if (slash) {
        snprintf(directory, sizeof directory, "%.*s/", (int)(slash - socket->sun_path),
                 socket->sun_path);
        if (stat(directory, &status) == 0)
            address->directory = hash_word(hash_word(0, status.st_dev), status.st_ino);
    }
    if (is_abstract)
        socket->sun_path[0] = '\0';
    address->socket_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return NULL;
}

// As in Go, a name's IPv4 address is preferred.
static const char *look_up(struct address *address) {
    struct addrinfo *found;
    int error =
        getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error || !found)
        return gai_strerror(error);
    const struct addrinfo *best = found;
    for (const struct addrinfo *next = found; next && best->ai_family != AF_INET;
         next = next->ai_next)
        if (next->ai_family == AF_INET)
            best = next;
    memcpy(&address->socket, best->ai_addr, best->ai_addrlen);
    freeaddrinfo(found);
    return NULL;
}

const char *address_resolve(struct address *address) {
    if (address->kind == ADDRESS_UNIX)
        return resolve_unix(address);
    struct sockaddr_in *four = (struct sockaddr_in *)&address->socket;
    struct sockaddr_in6 *six = (struct sockaddr_in6 *)&address->socket;
    if (inet_pton(AF_INET, address->host, &four->sin_addr) == 1) {
        four->sin_family = AF_INET;
    } else if (!address->host[0] || inet_pton(AF_INET6, address->host, &six->sin6_addr) == 1) {
        six->sin6_family = AF_INET6;
    } else if (address->host[strspn(address->host, "0123456789.")] == '\0') {
        // The resolver would take "0" for every interface, and "127.1" for loopback.
        return "that is not an IPv4 address";
    } else {
        const char *failure = look_up(address);
        if (failure)
            return failure;
    }
    bool is_six = address->socket.ss_family == AF_INET6;
    *(is_six ? &six->sin6_port : &four->sin_port) = htons((uint16_t)address->port);
    address->socket_size = is_six ? sizeof *six : sizeof *four;
    char host[INET6_ADDRSTRLEN] = "";
    if (address->host[0])
        inet_ntop(address->socket.ss_family, is_six ? (void *)&six->sin6_addr : &four->sin_addr,
                  host, sizeof host);
    snprintf(address->text, sizeof address->text, is_six && *host ? "[%s]:%u" : "%s:%u", host,
             address->port);
    return NULL;
}

bool address_is_loopback(const struct address *address) {
    const struct sockaddr_in *four = (const struct sockaddr_in *)&address->socket;
    const struct in6_addr *six = &((const struct sockaddr_in6 *)&address->socket)->sin6_addr;
    if (address->socket.ss_family == AF_INET)
        return ntohl(four->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->socket.ss_family == AF_INET6 &&
           (IN6_IS_ADDR_LOOPBACK(six) ||
            (IN6_IS_ADDR_V4MAPPED(six) && six->s6_addr[12] == IN_LOOPBACKNET));
}
