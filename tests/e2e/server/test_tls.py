"""https for real clients, in hosts that have an OpenSSL or an allocator of their own."""

import os
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path
from unittest import mock

import pytest

from support import Profile, build_host, free_port, wait_until
from support.client import is_listening
from support.services import Nginx, repeating

TOKEN = "s3cret"


def openssl(directory, command):
    subprocess.run(["openssl", *command.split()], cwd=directory, check=True, capture_output=True)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """root.pem signs middle.pem, which signs the first certificate in chain.pem."""
    directory = tmp_path_factory.mktemp("keys")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes " \
          "-addext keyUsage=keyCertSign"
    openssl(directory, f"{new} -subj /CN=root -keyout root.key -out root.pem")
    openssl(directory, f"{new} -subj /CN=middle -keyout middle.key -out middle.pem "
                       "-CA root.pem -CAkey root.key")
    openssl(directory, "req -x509 -newkey rsa:2048 -nodes -subj /CN=leaf -keyout leaf.key "
                       "-out leaf.pem -CA middle.pem -CAkey middle.key "
                       "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE")
    openssl(directory, "pkey -in leaf.key -aes128 -passout pass:word -out locked.key")
    (directory / "chain.pem").write_text(
        (directory / "leaf.pem").read_text() + (directory / "middle.pem").read_text())
    os.mkfifo(directory / "fifo")
    return directory


@pytest.fixture
def settings(keys):
    return {"PPROF_TLS_CERT": keys / "chain.pem", "PPROF_TLS_KEY": keys / "leaf.key",
            "PPROF_TOKEN": TOKEN, "PPROF_HEAP_RATE": "1"}


@pytest.fixture
def trust(keys):
    return ssl.create_default_context(cafile=keys / "root.pem")


@pytest.fixture
def gallery(launch, settings):
    host = launch(build_host("gallery.c"), env=settings)
    host.expect("ready")
    return host


def secure_url(host, route):
    return host.url(route).replace("http://", f"https://user:{TOKEN}@")


def curl(keys, *arguments):
    return subprocess.check_output(
        ["curl", "-sS", "--noproxy", "*", "--cacert", keys / "root.pem", *arguments], text=True)


def get(trust, port, path="/debug/pprof/cmdline"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=trust))
    opener.addheaders = [("Authorization", "Bearer " + TOKEN)]
    with opener.open(f"https://127.0.0.1:{port}{path}", timeout=60) as reply:
        return reply.read()


def check_clients(host, keys):
    with mock.patch.dict(os.environ, SSL_CERT_FILE=str(keys / "root.pem")):
        assert Profile.read(secure_url(host, "allocs")).total() > 0
    assert curl(keys, secure_url(host, "goroutine?debug=1")).startswith("goroutine profile: total")
    wrong = secure_url(host, "heap").replace(TOKEN, "wrong")
    assert curl(keys, "-o", os.devnull, "-w", "%{http_code}", wrong) == "401"
    assert "pprofshim" not in host.stderr


@pytest.mark.parametrize("preload", [[], ["libjemalloc.so.2"]], ids=["glibc", "jemalloc"])
def test_pprof_and_curl_reach_a_c_host(launch, settings, keys, preload):
    host = launch(build_host("gallery.c"), env=settings, preload=preload)
    host.expect("ready")
    check_clients(host, keys)
    assert "load_cache" in curl(keys, "--tls-max", "1.2", secure_url(host, "heap?format=folded"))
    assert host.finish() == 0


def test_node_serves_its_own_tls_beside_ours(launch, settings, keys, trust):
    port = free_port()
    host = launch("node", "-e", f"""
        const read = require("fs").readFileSync;
        require("https")
          .createServer({{cert: read("chain.pem"), key: read("leaf.key")}}, (_, r) => r.end("own"))
          .listen({port}, "127.0.0.1", () => console.log("ready"));
        process.stdin.on("end", () => process.exit(0)).resume();
        """, env=settings | {"PPROF_HEAP_RATE": "64k"}, cwd=keys)
    host.expect("ready")
    answers = set()
    with repeating(lambda: answers.add(get(trust, port, "/"))):
        check_clients(host, keys)
    assert answers == {b"own"}
    assert host.finish() == 0


def test_nginx_serves_its_own_tls_beside_ours(cleanup, settings, keys, trust):
    class SecureNginx(Nginx):
        def prepare(self):
            command = super().prepare()
            file = self.directory / "nginx.conf"
            file.write_text(file.read_text().replace(
                "reuseport;",
                f"ssl; ssl_certificate {keys}/chain.pem; ssl_certificate_key {keys}/leaf.key;"))
            return command

        def work(self):
            assert get(trust, self.service_port, "/page.html") == self.PAGE

    server = cleanup.enter_context(SecureNginx(env=settings | {"PPROF_HEAP_RATE": "4k"}))
    with server.under_load():
        check_clients(server, keys)
    assert server.stop() == 0


def test_the_hosts_openssl_is_still_its_own_to_set_up(launch, settings, trust):
    host = launch(sys.executable, "-uc", """if True:
        import ctypes
        input()
        crypto = ctypes.CDLL("libcrypto.so.3")
        print("is untouched", crypto.CRYPTO_set_mem_functions(None, None, None))
        print("errors", crypto.ERR_peek_error())
        crypto.OPENSSL_cleanup()
        print("cleaned up")
        input()
        """, env=settings | {"PPROF_HEAP_RATE": None})
    assert b"ctypes" in get(trust, host.port)
    host.send()
    assert (host.expect("is untouched"), host.expect("errors")) == ("1", "0")
    host.expect("cleaned up")
    assert b"ctypes" in get(trust, host.port)


def test_a_child_forked_amid_handshakes_takes_over(launch, settings, trust):
    host = launch(sys.executable, "-uc", """if True:
        import os, time
        input()
        for _ in range(20):
            time.sleep(0.01)
            os.waitpid(os.fork() or os._exit(0), 0)
        if os.fork() == 0:
            print("child", os.getpid())
            time.sleep(100)
        input()
        """, env=settings | {"PPROF_HEAP_RATE": None})
    with repeating(lambda: get(trust, host.port), lambda: get(trust, host.port)):
        host.send()
        child = host.expect("child")
    host.send()
    assert host.popen.wait(20) == 0
    wait_until(lambda: is_listening(host.port), "the child to listen")
    assert child.encode() in get(trust, host.port, "/debug/pprof/processes")


@pytest.fixture
def unsharer(launch, settings):
    """Each line makes the server thread step aside, and another take its place."""
    return launch(sys.executable, "-uc", """if True:
        import ctypes, sys
        CLONE_THREAD = 0x10000  # refused unless the caller is the only thread
        for line in sys.stdin:
            print(ctypes.CDLL(None).unshare(CLONE_THREAD))
        """, env=settings | {"PPROF_HEAP_RATE": None})


def test_memory_does_not_grow_with_connections_or_server_threads(unsharer, trust):
    def resident_after(rounds):
        for _ in range(rounds):
            get(trust, unsharer.port)
            assert unsharer.ask("") == "0"
        return unsharer.status("RssAnon")

    before = resident_after(20)
    assert resident_after(100) - before < 500


def test_a_connection_outlives_the_server_thread(unsharer, trust):
    host = unsharer
    with trust.wrap_socket(socket.create_connection(("127.0.0.1", host.port), 20),
                           server_hostname="127.0.0.1") as connection:
        connection.sendall(b"GET /debug/pprof/cmdline HTTP/1.0\r\n")
        assert host.ask("") == "0"
        connection.sendall(f"Authorization: Bearer {TOKEN}\r\n\r\n".encode())
        assert b"CLONE_THREAD" in connection.makefile("rb").read()


def test_stalled_and_broken_handshakes_block_nobody(gallery, trust, cleanup):
    starts = [b"", b"\x16", b"\x16\x03\x01\x02\x00\x01", b"\x16\x03\x01\x00\x04junk"]
    stalled = []
    for start in starts * 5:
        stalled.append(cleanup.enter_context(socket.create_connection(("127.0.0.1", gallery.port))))
        stalled[-1].sendall(start)
    assert b"gallery" in get(trust, gallery.port)
    with pytest.raises(BlockingIOError):
        stalled[2].recv(1, socket.MSG_DONTWAIT)


def test_a_large_reply_arrives_whole_and_a_client_may_leave_in_its_middle(gallery, trust):
    assert gallery.ask("fan") == "done"
    route = "/debug/pprof/heap?format=flame"
    with trust.wrap_socket(socket.create_connection(("127.0.0.1", gallery.port), 60),
                           server_hostname="127.0.0.1") as connection:
        connection.sendall(
            f"GET {route} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode())
        assert len(connection.makefile("rb").read(200_000)) == 200_000
    assert get(trust, gallery.port, route).count(b",1,16,1,16,") >= 65536
    assert gallery.finish() == 0


def test_plain_http_is_told_to_use_https(gallery):
    reply = gallery.fetch("heap", headers={"Authorization": "Bearer " + TOKEN})
    assert reply.status == 400 and "https" in reply.text


def test_openssl_is_not_loaded_unless_asked_for(launch):
    host = launch(build_host("gallery.c"), env={"PPROF_TOKEN": TOKEN})
    host.get(headers={"Authorization": "Bearer " + TOKEN})
    assert "libssl" not in Path(f"/proc/{host.pid}/maps").read_text()


@pytest.mark.parametrize("certificate, key, cause", [
    ("chain.pem", None, "key is not set"),
    (None, "leaf.key", "certificate is not set"),
    ("missing.pem", "leaf.key", "PPROF_TLS_CERT=missing.pem: No such file"),
    ("chain.pem", "fifo", "not a regular file"),
    ("leaf.key", "leaf.key", "no usable PEM certificate"),
    ("chain.pem", "chain.pem", "no usable PEM private key"),
    ("chain.pem", "locked.key", "passphrase"),
    ("chain.pem", "root.key", "does not match"),
    ("middle.pem", "root.key", "does not match"),
    ("chain.pem", "-----BEGIN PRIVATE KEY-----", "not its contents"),
])
def test_a_bad_setting_means_no_server_and_one_line(launch, keys, certificate, key, cause):
    host = launch(build_host("gallery.c"), wait=False, cwd=keys,
                  env={"PPROF_TLS_CERT": certificate, "PPROF_TLS_KEY": key})
    host.expect("ready")
    [line] = wait_until(lambda: host.stderr).splitlines()
    assert line.startswith("pprofshim:") and cause in line
    assert not is_listening(host.port)
    assert host.finish() == 0
