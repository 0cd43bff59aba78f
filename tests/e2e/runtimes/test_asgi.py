"""A FastAPI application under uvicorn: `wall` and the dump against what its clients see."""
import pytest

from support.store import CLIENTS, HANGING_LINE, STORE, Store

LOOPS = pytest.mark.parametrize("loop", ["asyncio", "uvloop"])


def ranking(seconds):
    return sorted(CLIENTS, key=seconds.get, reverse=True)


@LOOPS
def test_wall_ranks_the_endpoints_as_their_clients_waiting_does(loop):
    with Store(loop) as store:
        wall = store.profile("wall?seconds=4")
    waited, slept = store.during(wall)
    shown = {endpoint: wall.cumulative()[endpoint] / 1e9 for endpoint in CLIENTS}
    for endpoint in CLIENTS:
        print(f"{endpoint}: clients {waited[endpoint]:.2f} s, wall {shown[endpoint]:.2f} s")
    assert ranking(shown) == ranking(waited)
    # A client also waits while its request is in a socket or in the middleware, as a health check
    # nearly always is. Each other endpoint is known to hold a request for its sleeps.
    for endpoint in set(CLIENTS) - {"check_health"}:
        assert 0.8 * slept[endpoint] < shown[endpoint] < 1.2 * waited[endpoint], endpoint


@LOOPS
def test_the_dump_shows_a_hung_request_at_its_line(loop):
    with Store(loop) as store:
        dump = store.get("goroutine?debug=2").text
    [block] = [block for block in dump.split("\n\n") if "\ncharge_card(" in block]
    assert " [await " in block.splitlines()[0]
    assert f"\ncharge_card(...)\n\t{STORE}:{HANGING_LINE} " in block
    assert "\nEvent.wait(...)\n" in block.partition("charge_card(")[0]
