"""Long text from the host is given whole, or ends in a mark that says it was cut."""

import os
import shutil

from support.known import PYTHON, await_idle, await_members, members


def test_a_long_command_line_is_whole_and_is_matched_to_its_end(launch):
    words = ["-c", "input('ready\\n')", *["é" * 50_000] * 6]
    leader = launch(PYTHON, *words, "first-role")
    member = launch(PYTHON, *words, "second-role", port=leader.port)
    await_members(leader, [leader.pid, member.pid])
    for host, role in ((leader, "first-role"), (member, "second-role")):
        assert leader.get(f"cmdline?pid={host.pid}").text == "\0".join([PYTHON, *words, role])
        [entry] = leader.get(f"processes?process={role}").json()
        assert entry["pid"] == host.pid and entry["title"].endswith("éé…")
        assert " ".join(host.command).startswith(entry["title"][:-1])
    assert "éé…" in leader.get("").text


def test_a_title_that_fits_has_no_mark_and_a_long_program_name_is_whole(launch, tmp_path):
    name = "worker-" * 20
    host = launch(shutil.copy(shutil.which("sh"), tmp_path / name), "-c", "read line", " " * 2000)
    entry = members(host)[host.pid]
    assert (entry["name"], entry["title"]) == (name, f"{tmp_path / name} -c read line")
    assert host.get(f"processes?process={name}").json()[0]["pid"] == host.pid


def test_long_names_of_files_threads_and_functions_end_in_the_mark(launch, tmp_path):
    pipe = tmp_path / ("p" * 250)
    os.mkfifo(pipe)
    host = launch(PYTHON, "-c", f"""if True:
        import os, threading
        def {"f" * 2000}():
            pipe = os.open({str(pipe)!r}, os.O_RDWR)
            print("ready", flush=True)
            os.read(pipe, 1)
        threading.Thread(target={"f" * 2000}, name="é" * 100).start()""")
    host.expect("ready")
    await_idle(host)
    samples = [sample for sample in host.profile("wall?seconds=1").samples
               if "pp" in sample.labels.get("file", "")]
    assert samples
    for sample in samples:
        assert sample.labels["file"].endswith("pp…") and sample.labels["thread"].endswith("éé…")
        assert any("ff…" in name for name in sample.functions)
