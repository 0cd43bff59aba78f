"""pprofshim-report on URLs: of real hosts, and of servers on loopback that misbehave."""

import http.server
import re
import subprocess
import threading
import time

import pytest

from support import free_port, wait_until
from support.tool import TOOL, refusal, report, run_tool, top_rows

TOKEN = "s3cret/t0ken@x"
HEAP = "/debug/pprof/heap"


@pytest.fixture
def serve(cleanup):
    """serve(answer) starts a server. `answer` takes a path, and gives a status, headers and parts
    of a body. The server lists the Authorization of each request in `seen`."""
    def start(answer):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append(self.headers["Authorization"])
                status, headers, parts = answer(self.path)
                self.send_response_only(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.writelines(parts)

        server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cleanup.callback(server.shutdown)
        return server
    return start


def hottest(*arguments, **options):
    return top_rows(report("--sample-index", "heap", *arguments, **options))[0].name


def test_a_url_is_taken_as_people_type_it(gallery):
    host = gallery()
    unused_proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    for url in (host.url("heap"), f"localhost:{host.port}{HEAP}", f":{host.port}{HEAP}",
                host.url("heap?format=flame&frames=all#zoom=1"), f" HTTP://{host.address}{HEAP}\n",
                host.url("heap?format=top&top=5&cum"), host.url("heap?debug=1"), host.url("heap/")):
        assert hottest(url, env=unused_proxy) == "load_cache"
    assert ", alloc_objects: " in report(host.url("heap?format=flame#search=x&type=alloc_objects"))
    for url in (host.address, host.url("/"), host.url("/debug/pprof"), host.url("summary"),
                host.url(f"?pid={host.pid}")):
        text = report(url)
        assert "== peak ==" in text and "== goroutine ==" in text and "load_cache" in text


def test_it_says_when_it_records_and_shows_the_servers_refusal(gallery):
    host = gallery()
    result = run_tool("--idle", host.url("wall?seconds=1"))
    assert "recording for 1 s" in result.stderr and "spin_first" in result.stdout
    assert "recording" not in run_tool(host.url("profile?ago=1s&seconds=1"), status=None).stderr
    assert "400: " + host.fetch("heap?ago=x").text.strip() in refusal(host.url("heap?ago=x"))
    assert "connect" in refusal(f"127.0.0.1:{free_port()}")
    assert "http or https" in refusal("file:///etc/passwd")


def test_a_token_or_a_password_is_sent_and_never_shown(gallery, tmp_path):
    host = gallery(PPROF_TOKEN=TOKEN)
    (tmp_path / "token").write_text("\ufeff" + TOKEN + "\r\n")
    assert hottest(host.url("heap"), env={"PPROF_TOKEN": TOKEN}) == "load_cache"
    assert hottest(host.address, env={"PPROF_TOKEN_FILE": tmp_path / "token"}) == "load_cache"
    assert hottest(f"me:s3cret%2Ft0ken%40x@{host.address}{HEAP}") == "load_cache"
    assert hottest(f"http://me:{TOKEN}@{host.address}{HEAP}") == "load_cache"
    assert re.search("401.*PPROF_TOKEN", refusal(host.url("heap")))
    for message in (refusal(host.url("heap"), env={"PPROF_TOKEN": "s3cret"}),
                    refusal(f"me:s3cret@{host.address}{HEAP}"),
                    refusal(f"me:s3cret/x@127.0.0.1:{free_port()}"),
                    refusal(host.url("heap"), env={"PPROF_TOKEN": "s3cret\r\nX: 1"})):
        assert "s3cret" not in message


def test_secrets_follow_a_redirect_only_within_one_server(gallery, serve):
    heap = gallery().get("heap").body
    other = serve(lambda path: (200, {}, [heap]))
    first = serve(lambda path: (302, {"Location": {
        HEAP: "moved", "/debug/pprof/moved": f"http://{first.address}/debug/pprof/again",
        "/debug/pprof/again": f"http://{other.address}{HEAP}"}[path]}, []))
    assert hottest(first.address + HEAP, env={"PPROF_TOKEN": TOKEN}) == "load_cache"
    assert hottest(f"a:b@{first.address}{HEAP}") == "load_cache"
    assert first.seen == ["Bearer " + TOKEN] * 3 + ["Basic YTpi"] * 3
    assert hottest(other.address + "/7/heap.pb.gz", env={"PPROF_TOKEN": TOKEN}) == "load_cache"
    assert other.seen == [None] * 3


def test_a_server_that_misbehaves_is_refused(serve):
    server = serve({
        "/loop": (302, {"Location": "/loop"}, []),
        "/file": (302, {"Location": "file:///etc/passwd"}, []),
        "/proxy": (502, {}, [b"<html>Bad gateway</html>"]),
        "/login": (200, {}, [b"<html>Log in</html>"]),
        "/echo": (401, {}, [b"not valid: " + TOKEN.encode()]),
        "/cut": (200, {"Content-Length": "999"}, [b"\x1f\x8b"]),
        "/endless": (200, {}, [bytes(1 << 20)] * 300),
        "/debug/pprof/bundle": (404, {}, [b"Unknown profile\n"])}.get)
    for path, cause in [("/loop", "more than 10 times"), ("/file", "other than http"),
                        ("/proxy", "answered 502\n"), ("/login", "is a web page"),
                        ("/echo", "not valid: **************\n"), ("/cut", "997"),
                        ("/endless", "256 MiB"),
                        ("", "Unknown profile (this server has no bundle")]:
        assert cause in refusal(server.address + path, env={"PPROF_TOKEN": TOKEN})


def test_a_long_download_shows_its_progress(gallery, serve, launch):
    heap = gallery().get("heap").body

    def dribble():
        for at in range(len(heap)):
            yield heap[at:at + 1]
            time.sleep(0 if "received" in tool.stderr else 0.1)

    is_launched = threading.Event()
    server = serve(lambda _: is_launched.wait() and (200, {"Content-Length": len(heap)}, dribble()))
    tool = launch(TOOL, server.address + HEAP, shim=False)
    is_launched.set()
    assert tool.finish() == 0 and re.search(r"received \d+B of [\d.]+k?B", tool.stderr)


def test_https_is_verified_unless_the_scheme_says_not(gallery, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key,
                    "-subj", "/CN=localhost", "-out", certificate], check=True, capture_output=True)
    host = gallery(PPROF_TLS_CERT=certificate, PPROF_TLS_KEY=key)
    rest = f"://localhost:{host.port}{HEAP}"
    assert "SSL_CERT_FILE" in refusal("https" + rest)
    assert hottest("https" + rest, env={"SSL_CERT_FILE": certificate}) == "load_cache"
    assert hottest("https+insecure" + rest) == "load_cache"


def test_a_unix_socket_gives_its_bundle(gallery, public_path):
    address = f"unix:{public_path}/socket"
    gallery(PPROF_ADDR=address)
    wait_until((public_path / "socket").exists)
    assert hottest(address) == "load_cache"
