"""Calls the views of the package that each line names. One has the name of a function here."""
import importlib
import sys


def index():
    return bytes(23 << 20)


kept = [index()]
print("ready", flush=True)
for line in sys.stdin:
    views = importlib.import_module(line.strip() + ".views")
    kept += [views.index(), getattr(views, line.strip() + "_page")()]
    print("{}", flush=True)
