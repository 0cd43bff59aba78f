#include "shim/server/listener.h"

#include "shim/base/arch.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/server/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { BACKLOG = 1024, STREAM = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK };

static void set_option(int number, int level, int name, int value) {
    KERNEL(setsockopt, number, level, name, &value, sizeof value);
}

static int listen_at(struct descriptor *listener, const struct sockaddr *address, socklen_t size) {
    if (!descriptor_adopt(listener, socket(address->sa_family, STREAM, 0)))
        return errno;
    int number = descriptor_number(listener);
    if (address->sa_family != AF_UNIX) {
        set_option(number, SOL_SOCKET, SO_REUSEADDR, true);
        set_option(number, IPPROTO_TCP, TCP_NODELAY, true);
    }
    if (address->sa_family == AF_INET6)
        set_option(number, IPPROTO_IPV6, IPV6_V6ONLY, false);
    if (bind(number, address, size) == 0 && listen(number, BACKLOG) == 0)
        return 0;
    int error = errno;
    descriptor_close(listener);
    return error;
}

// 0 once the path is free.
static int remove_if_stale(const struct sockaddr_un *address, socklen_t size) {
    struct stat status;
    struct descriptor probe;
    if (lstat(address->sun_path, &status) != 0)
        return EADDRINUSE;
    if (!S_ISSOCK(status.st_mode))
        return EEXIST;
    if (!descriptor_adopt(&probe, socket(AF_UNIX, STREAM, 0)))
        return errno;
    bool is_stale =
        KERNEL_ERRNO(connect, descriptor_number(&probe), (const struct sockaddr *)address, size) &&
        errno == ECONNREFUSED;
    descriptor_close(&probe);
    return is_stale ? (int)-KERNEL(unlinkat, AT_FDCWD, address->sun_path, 0) : EADDRINUSE;
}

int listener_open(struct descriptor *listener) {
    const struct address *address = &settings.address;
    const void *bound = &address->socket;
    int error = listen_at(listener, bound, address->socket_size);
    if (error == EADDRINUSE && address->kind == ADDRESS_UNIX) {
        error = remove_if_stale(bound, address->socket_size);
        return error ? error : listen_at(listener, bound, address->socket_size);
    }
    if (error && error != EADDRINUSE && !address->host[0]) {
        struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        return listen_at(listener, (const struct sockaddr *)&four, sizeof four);
    }
    return error;
}

void listener_announce(struct descriptor *listener) {
    const struct address *address = &settings.address;
    if (address->kind == ADDRESS_UNIX) {
        log_info("serving /debug/pprof/ on %s", address->text);
        return;
    }
    // The kernel chooses the port if it is 0. IPv4's is at the same offset as IPv6's.
    struct sockaddr_in6 bound = {0};
    getsockname(descriptor_number(listener), (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    log_info("serving %s://%.*s:%u/debug/pprof/", tls_is_required() ? "https" : "http",
             (int)(strrchr(address->text, ':') - address->text), address->text,
             ntohs(bound.sin6_port));
}
