// URLs as people type them.
#pragma once

#include <stdbool.h>

struct url {
    const char *origin;       // SCHEME://HOST:PORT
    const char *path, *query; // the query has its question mark, or is ""
    const char *credentials;  // USER:PASSWORD, decoded; or NULL
    const char *socket;       // the path of a Unix socket to connect to, or NULL
    const char *name;         // the whole URL, but for the user and the password
    bool is_insecure;         // https+insecure, as in pprof: the certificate is not checked
};

// False if the text has neither a scheme, nor a port or a password, and so is a file's name.
// Fails if the scheme is not http's. The root, the index and the summary stand for the bundle.
bool url_parse(const char *text, struct url *url);

bool url_is_loopback(const struct url *url);

// The whole seconds that the server will record for before it answers.
long url_recording_seconds(const struct url *url);
