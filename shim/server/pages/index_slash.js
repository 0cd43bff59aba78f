// The front page's links are relative, so its address must end in a slash. Behind a proxy, only the
// browser knows that address.
"use strict";

if (server.isReachable && !location.pathname.endsWith("/")) {
  server.isReachable = false;
  location.replace(`${location.origin}${location.pathname}/${location.search}${location.hash}`);
}
