"""The pages behind nginx, by host name over plain http, as people usually set that up."""
import shlex
import shutil
import subprocess

import pytest
from selenium.webdriver import Keys

from support import Profile, fetch, free_port, wait_until
from support.browser import OTHER_SITE, SITE
from support.pages import MIB

HOST = "proxy_set_header Host $host;"
# Where the reader starts, where the index is, and nginx's location.
SET_UPS = {
    "no_uri": ("/", "/debug/pprof/", "/ { proxy_pass UPSTREAM; }"),
    "prefix": ("/a/b/", "/a/b/debug/pprof/", "/a/b/ { proxy_pass UPSTREAM/; " + HOST + " }"),
    "odd_slash": ("/a/debug/pprof", "/a/debug/pprof/", "/a { proxy_pass UPSTREAM/; }"),
    "renamed": ("/prof", "/prof/", "/prof { proxy_pass UPSTREAM/debug/pprof; " + HOST + " }"),
}


@pytest.fixture
def proxy(launch, tmp_path):
    """Starts nginx before a host, and gives its port. OTHER_SITE has an empty page there."""
    def start(host, location):
        port = free_port()
        temporary = "".join(f"{kind}_temp_path {kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (tmp_path / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; default_type text/html; {temporary}
                server {{
                    listen 127.0.0.1:{port};
                    location {location.replace("UPSTREAM", "http://" + host.address)}
                }}
                server {{ listen 127.0.0.1:{port}; server_name {OTHER_SITE}; return 200 " "; }}
            }}""")
        launch(shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-p", tmp_path,
               "-c", "nginx.conf", shim=False).wait_for_port(port)
        return port
    return start


@pytest.mark.parametrize("start, index, location", SET_UPS.values(), ids=SET_UPS)
def test_links_commands_and_set_work_via_nginx(gallery, browser, proxy, start, index, location):
    host = gallery(PPROF_HOSTS=SITE if HOST in location else None)
    site = f"http://{SITE}:{proxy(host, location)}"
    browser.open(f"{site}{start}?process=gallery", wait=False)
    browser.await_text("#memory output", "MiB heap")
    assert browser.driver.current_url == f"{site}{index}?process=gallery"
    browser.retype("#PPROF_CPU_HZ", "250", Keys.ENTER)
    browser.await_text("#PPROF_CPU_HZ ~ output", "Set")
    assert host.get("config").json()["cpu_hz"] == 250

    links = browser.run("return [...document.links].map(link => link.href)")
    assert len(links) > 40 and all(link.startswith(site + index) for link in links)
    command = browser.text("tr:has(a.download[href^=heap]) code")
    assert shlex.split(command) == ["go", "tool", "pprof", f"{site}{index}heap?process=gallery"]

    browser.follow("a.flame[href^=heap]")
    assert browser.figures()["load_cache"] == (24 * MIB, 24 * MIB)
    shared = browser.run("return [...document.querySelectorAll('code')].map(c => c.textContent)")
    [source] = [shlex.split(line)[-1] for line in shared if line.startswith("go tool pprof")]
    assert Profile.read(source.replace(SITE, "127.0.0.1")).flat()["load_cache"] == 24 * MIB
    assert browser.find("#home").get_attribute("href") == f"{site}{index}?process=gallery"


def test_curl_is_redirected_within_the_prefix_and_may_post(gallery, proxy):
    prefix = f"http://127.0.0.1:{proxy(gallery(), SET_UPS['prefix'][2])}/a/b"

    def curl(*words):
        return subprocess.check_output(["curl", "-fsSL", "--noproxy", "*", *words], text=True)

    for path in ("/", "/debug/pprof"):
        assert curl("-o", "/dev/null", "-w", "%{url_effective}", f"{prefix}{path}?process=g*") == (
            f"{prefix}/debug/pprof/?process=g*")
    assert '"cpu_hz": 250' in curl("-d", "cpu_hz=250", prefix + "/debug/pprof/config")


def test_a_proxy_lets_in_no_other_site_and_no_other_name(gallery, browser, proxy):
    host = gallery(PPROF_HOSTS=SITE)
    port = proxy(host, SET_UPS["prefix"][2])
    path = "/a/b/debug/pprof/config?cpu_hz=1"
    browser.open(f"http://{OTHER_SITE}:{port}/")
    for mode in ("no-cors", "cors"):
        browser.driver.execute_async_script(
            "fetch(arguments[0], {method: 'POST', mode: arguments[1],"
            "                     headers: {'X-Requested-With': 'pprofshim'}})"
            "  .catch(() => {}).finally(() => arguments[2]())", f"http://{SITE}:{port}{path}", mode)
    browser.complaints()  # of the refusals
    browser.run("document.body.innerHTML = `<form method=post action='${arguments[0]}'><button>`",
                f"http://{SITE}:{port}{path}")
    browser.follow("button")
    wait_until(lambda: "Another site's page may not" in browser.text("body"))

    # The same name's site on port 80, which is all that Host says; and a name that is not listed.
    for headers in ({"Host": f"{SITE}:{port}", "Origin": f"http://{SITE}"},
                    {"Host": "rebound.test", "X-Requested-With": "pprofshim"}):
        assert fetch(f"http://127.0.0.1:{port}{path}", "POST", headers=headers).status == 403
    assert host.get("config").json()["cpu_hz"] == 100
