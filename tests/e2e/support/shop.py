"""A web application under gunicorn, with a steady load on both of its views."""
import contextlib

from .client import free_port
from .paths import HOSTS
from .process import Process


@contextlib.contextmanager
def busy_shop(**options):
    port = free_port()
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(Process(
            "/usr/bin/python3", "-B", "-m", "gunicorn", "--workers=2", f"--bind=127.0.0.1:{port}",
            "--chdir", HOSTS / "runtimes", "shop:app", **options))
        host.wait_for_port(port)
        for view in ("", "report"):
            stack.enter_context(Process("wrk", "-t1", "-c1", "-d60s",
                                        f"http://127.0.0.1:{port}/{view}", shim=False))
        yield host
