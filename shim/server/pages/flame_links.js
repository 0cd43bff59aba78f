// Links from a profile of a past span to the others of that span, and from stalls to their list.
"use strict";

const SPAN_ROUTES = {profile: "CPU", wall: "wall", stalls: "stalls", mutex: "mutex", allocs: "allocs"};

// They are also for a span that this profile has nothing of, and then `data` has no time.
function showLinks({timeMillis}) {
  if (!server.isReachable) return;
  const name = byId("name").textContent.replace("fgprof", "wall");
  const [at, ago, seconds] = ["at", "ago", "seconds"].map(key => server.query.get(key));
  const start = ago && timeMillis ? {at: unixTime(timeMillis)} : {at, ago};
  const span = seconds && (at || ago) ? {...start, seconds} : {};
  const linkTo = (label, route, parameters) =>
    Object.assign(element("a", "", label), {href: server.url(route, parameters)});
  const links = !span.seconds ? [] : [element("span", "muted", "The same span in"),
    ...Object.entries(SPAN_ROUTES).map(([route, label]) =>
      (route === name ? element("strong", "", label) : linkTo(label, route, {format: "flame", ...span})))];
  if (name === "stalls")
    links.push(linkTo("List the stalls, with long holds of locks", name, {debug: 1, ...span}));
  byId("links").replaceChildren(...links);
}
