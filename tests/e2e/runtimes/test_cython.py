"""Cython's functions have their Python names."""
import subprocess

import pytest

from support import HOSTS
from support.runtimes import PYTHONS, Scenes, ask

SCRIPT = """if True:
    from app import fast
    kept = []
    def work(): kept.append(bytearray((32 + len(kept)) << 20))
    fast.first(work)
    fast.Shape().get_area(work)
    next(fast.Shape().corners(work))
    next(fast.Shape().sides(work))
    fast.scale(1.5, work)
    print("ready", flush=True)
    input()"""


@pytest.mark.parametrize("compiler, language", [("cc", []), ("c++", ["--cplus"])], ids=["c", "c++"])
def test_each_kind_of_function_is_named_as_python_names_it(compiler, language, tmp_path):
    python, package = PYTHONS["debian"], tmp_path / "app"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "fast.pyx").write_text((HOSTS / "runtimes/fast.pyx").read_text())
    subprocess.run(["cython3", "-3", *language, "fast.pyx", "-o", "fast.c"], cwd=package,
                   check=True)
    subprocess.run([compiler, "-shared", "-fPIC", "-w", "fast.c", "-o", "fast.so",
                    "-I" + ask(python, "sysconfig.get_path('include')")], cwd=package, check=True)
    with Scenes(python, "-c", SCRIPT, cwd=tmp_path) as host:
        samples = host.profile("heap").where("work").samples
    names = {sample.labels["bytes"] >> 20: {name for name in sample.functions
                                            if "fast" in name or name.startswith("__pyx")}
             for sample in samples if sample.labels["bytes"] >> 20}
    assert names == {
        32: {"app.fast.first"},
        33: {"app.fast.Shape.get_area", "app.fast.Shape.measure"},
        34: {"app.fast.Shape.corners"},
        35: {"app.fast.Shape.sides"},
        36: {"app.fast.scale", "__pyx_FusedFunction_call", "__pyx_FusedFunction_callfunction"}}
