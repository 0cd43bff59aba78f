"""The interpreters to test: the distribution's, and those that RUNTIMES names in RUNTIMES_HOME."""
import json
import os
import subprocess
from pathlib import Path

from .process import Process


def _installed(language, program):
    home = Path(os.environ.get("RUNTIMES_HOME", ""))
    return {name: home / name / "bin" / program
            for name in os.environ.get("RUNTIMES", "").split() if name.startswith(language)}


PYTHONS = {"debian": Path("/usr/bin/python3")} | _installed("python", "python3")
# conda-forge's 3.15 comes without a shared library.
EMBEDDABLE = {name: path for name, path in PYTHONS.items() if name != "python3.15"}
# Those for which runtimes.mk installs greenlet, and those that also get gevent and uvloop.
WITH_GREENLET = {name: path for name, path in PYTHONS.items()
                 if name not in ("python3.13t", "python3.15")}
WITH_UVLOOP = {name: path for name, path in WITH_GREENLET.items() if name != "python3.14t"}
NODES = {"system": "node"} | _installed("node", "node")


def ask(python, expression):
    return subprocess.check_output(
        [python, "-c", f"import sys, sysconfig; print({expression})"], text=True).strip()


def library_of(python):
    return ask(python, "sysconfig.get_config_var('LIBDIR') + "
                       "f'/libpython3.{sys.version_info[1]}{sys.abiflags}.so.1.0'")


def without_maglev(node):
    """V8's middle compiler keeps so few positions that any profiler loses what it inlines."""
    version = subprocess.check_output([node, "--version"], text=True)
    return [] if version.startswith("v18.") else ["--no-maglev"]


class Scenes(Process):
    """A host that plays the scene that each line names, and answers in JSON."""

    def __init__(self, *command, **options):
        super().__init__(*command, **options)
        self.expect("ready")

    def play(self, scene, timeout=100):
        return json.loads(self.ask(scene, timeout))


def interpreted(sample):
    """The frames of a sample that are Python's or JavaScript's."""
    return [frame for frame in sample.stack if frame.address >> 63]
