"""Checks that every direct call goes toward a stricter context, as shim/base/context.h requires.

Usage: check_contexts.py GRAPH...

Each GRAPH is the output of gcc's -fcallgraph-info for one source, compiled without optimization.
A function without a mark takes the context of whatever calls it, and a hook is HOOK_SAFE.
"""

import collections
import re
import sys
from pathlib import Path

MARKS = ["SIGNAL_SAFE", "HOOK_SAFE", "SERVER_ONLY"]
EXEMPT = "CHECKS_ITS_CONTEXT"


def read_marks() -> dict[str, str]:
    marks = {}
    declaration = re.compile(rf"^({'|'.join([*MARKS, EXEMPT])})\s([^;{{]*)", re.MULTILINE)
    for source in Path("shim").rglob("*.[ch]"):
        for mark, rest in declaration.findall(source.read_text()):
            rest = re.sub(r"__attribute__\(\(.*?\)\)+", "", rest)
            # Without parentheses, a typedef declares one function or several.
            names = re.findall(r"(\w+)\(", rest)[:1] or re.findall(r"\w+", rest)[1:]
            marks.update(dict.fromkeys(names, mark))
    return marks


def read_calls(graphs: list[str]) -> tuple[dict[str, set[str]], set[str]]:
    """Who calls whom, and the hooks. A static function's name has its file before it."""
    calls: dict[str, set[str]] = collections.defaultdict(set)
    hooks = set()
    for graph in graphs:
        edges = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', Path(graph).read_text())
        for caller, callee in edges:
            calls[caller].add(callee)
            if "/hooks/" in graph and ":" not in caller:
                hooks.add(caller)
    return calls, hooks


def main() -> int:
    marks = read_marks()
    calls, hooks = read_calls(sys.argv[1:])

    def mark_of(function: str) -> str | None:
        return marks.get(function.rpartition(":")[2])

    faults = set()
    for root in calls:
        context = mark_of(root) or ("HOOK_SAFE" if root in hooks else None)
        if context not in MARKS:
            continue
        seen, paths = {root}, [[root]]
        for path in paths:
            for callee in sorted(calls.get(path[-1], set()) - seen):
                seen.add(callee)
                mark = mark_of(callee)
                if mark is None and callee not in hooks:
                    paths.append([*path, callee])
                elif mark in MARKS and MARKS.index(mark) > MARKS.index(context):
                    names = " -> ".join(name.rpartition(":")[2] for name in [*path, callee])
                    faults.add(f"check_contexts: {context} {names}, which is {mark}")
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    return bool(faults) or not hooks


if __name__ == "__main__":
    sys.exit(main())
