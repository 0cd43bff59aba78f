// Requests to the process. Addresses are relative, so they work under a proxy's path prefix.
"use strict";

const server = {
  isReachable: location.protocol !== "file:",
  query: new URLSearchParams(location.search),

  // The index's address, without any credentials that the page's has: fetch refuses those.
  get root() {
    const path = location.pathname.replace(/\/fgprof$/, "/pprof/").replace(/[^/]*$/, "");
    return location.origin + path;
  },

  // The page's own `pid` and `process` are passed on. A parameter that is null is left out.
  url(route, parameters = {}) {
    const url = new URL(route, this.root);
    const filters = {pid: this.query.get("pid"), process: this.query.get("process")};
    for (const [name, value] of Object.entries({...filters, ...parameters}))
      if (value !== null) url.searchParams.set(name, value);
    return url;
  },

  // The reply's text. It throws the server's own words for a refusal, but not a proxy's page.
  // The header shows that a POST is from our own page, wherever a proxy has put that.
  async fetch(url, method = "GET", signal = null) {
    const headers = method === "POST" ? {"X-Requested-With": "pprofshim"} : {};
    const fail = status => {
      throw new Error(`The program does not answer${status ? ` (${status})` : ""}.`);
    };
    const reply = await fetch(url, {method, headers, signal}).catch(() => fail());
    const text = await reply.text().catch(() => fail());
    if (reply.ok) return text;
    if (!reply.headers.has("X-Go-Pprof") || !text) fail(reply.status);
    throw new Error(text.trim());
  },

  // An address as one word for a shell. The token is left for the shell to fill in.
  shellWord({protocol, host, pathname, search}) {
    const rest = (host + pathname + search).replace(/["$`\\!]/g,
      character => "%" + character.charCodeAt(0).toString(16));
    const user = document.body.dataset.needsToken === "yes" ? "user:$PPROF_TOKEN@" : "";
    const word = `${protocol}//${user}${rest}`;
    return /^[\w:/.-]+$/.test(word) ? word : `"${word}"`;
  },
};
