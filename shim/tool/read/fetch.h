// Downloads, through libcurl. It is loaded only now, so that reading files needs only libc.
#pragma once

#include "shim/support/buffer.h"
#include "shim/tool/read/url.h"

// Appends the body, or fails with the server's own words. Redirects are followed. The URL's
// password, or else PPROF_TOKEN, goes only to the URL's own scheme, host and port.
void fetch_url(struct buffer *out, const struct url *url);
