#include "shim/server/access.h"

#include "shim/base/config/settings.h"
#include "shim/group/roster.h"
#include "shim/server/hosts.h"
#include "shim/server/socket_owner.h"
#include "shim/server/token.h"

static bool check_token(struct exchange *exchange) {
    if (token_admits(exchange->request.headers[HEADER_AUTHORIZATION]))
        return true;
    exchange->header = "WWW-Authenticate: " TOKEN_CHALLENGE;
    return request_refuse(&exchange->request, 401,
                          "The token is missing or wrong: give it as the password, as in "
                          "user:TOKEN@host, or as a Bearer token");
}

// The client's user is checked if any process of the group needs that, whichever holds the port.
static bool has_process_with_default_address(void) {
    for (const struct member *member = roster_first(); member; member = member->next)
        if (member->is_admitted && member->info.has_default_address)
            return true;
    return settings.has_default_address;
}

// A container's runtime connects as the machine's root, for kubectl port-forward.
static bool is_own_user_or_root(uid_t user) {
    return user == 0 || user == (uid_t)KERNEL(geteuid) || user == socket_owner_outer_root();
}

static bool check_user(struct exchange *exchange) {
    struct request *request = &exchange->request;
    uid_t user;
    enum socket_owner owner = socket_owner_of_peer(exchange->connection, &user);
    if (owner == SOCKET_OWNER_RETRY)
        return request_refuse(request, 503,
                              "There is no descriptor or memory to check the client's user");
    if (owner == SOCKET_OWNER_GONE)
        return request_refuse(request, 403,
                              "The client closed its socket before its user was checked");
    if (owner == SOCKET_OWNER_SHOWN && !is_own_user_or_root(user))
        return request_refuse(
            request, 403,
            arena_format(&exchange->arena,
                         "With PPROF_ADDR unset, only the program's user (uid %u) and "
                         "root may ask, and you are uid %u. Ask as one of them, or "
                         "start the program with PPROF_TOKEN, or with PPROF_ADDR=%s to "
                         "let in every local user",
                         (uid_t)KERNEL(geteuid), user, settings.address.text));
    return true;
}

bool access_check(struct exchange *exchange) {
    const char *host = exchange->request.headers[HEADER_HOST];
    if (token_is_required())
        return check_token(exchange);
    if (address_is_loopback(&settings.address) && !hosts_admit(settings.hosts, host))
        return request_refuse(
            &exchange->request, 403,
            arena_format(&exchange->arena,
                         "The host name \"%.100s\" is not allowed: ask for localhost or "
                         "an IP address, or start the program with that name in "
                         "PPROF_HOSTS",
                         host));
    return !has_process_with_default_address() || check_user(exchange);
}
