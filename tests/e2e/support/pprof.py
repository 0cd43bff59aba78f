"""Profiles as the real `go tool pprof` understands them.

pprof fetches, parses and validates; its -proto output is then unpacked here, because its -raw text
is ambiguous about names with spaces or newlines in them.
"""

import collections
import dataclasses
import functools
import gzip
import os
import subprocess
import tempfile
from pathlib import Path


@functools.cache
def go_tool_path(name):
    """The program that `go tool NAME` runs. Finding it takes far longer than most of its runs."""
    return subprocess.check_output(["go", "tool", "-n", name], text=True, timeout=600).strip()


def pprof(*arguments, timeout=100):
    """Runs `go tool pprof`, which must succeed, and returns what it prints."""
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(
            [go_tool_path("pprof"), *map(str, arguments)],
            env=os.environ | {"PPROF_TMPDIR": scratch},
            stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout)
    assert result.returncode == 0, f"go tool pprof {arguments}: {result.stderr}"
    return result.stdout


@dataclasses.dataclass(frozen=True)
class Mapping:
    start: int
    limit: int
    offset: int
    file: str
    build_id: str
    has_functions: bool


@dataclasses.dataclass(frozen=True)
class Frame:
    function: str
    system_name: str
    file: str
    line: int
    address: int
    mapping: Mapping | None
    inlined: bool


@dataclasses.dataclass
class Sample:
    values: dict  # by sample type, such as "cpu" or "inuse_space"
    labels: dict  # a string or a number for each key
    stack: list  # of Frame, leaf first, inlined ones included

    @property
    def functions(self):
        return [frame.function for frame in self.stack]


@dataclasses.dataclass
class Profile:
    """Where a method takes `kind`, a sample type, the default is the one that pprof would show."""

    sample_types: list  # of (type, unit)
    default_sample_type: str
    period_type: tuple
    period: int
    time_nanos: int
    duration_nanos: int
    comments: list
    mappings: list = dataclasses.field(repr=False)
    samples: list = dataclasses.field(repr=False)

    @staticmethod
    def read(source, *flags):
        """From a URL, a path or bytes. pprof adds no names, unless a -symbolize flag asks it to."""
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output")
            if isinstance(source, bytes):
                Path(scratch, "input").write_bytes(source)
                source = Path(scratch, "input")
            pprof("-proto", "-symbolize=none", f"-output={output}", *flags, source)
            return Profile.unpack(output.read_bytes())

    @staticmethod
    def unpack(compressed):
        """Without pprof, for loops that can't afford a process a profile."""
        return _unpack_profile(_Message(gzip.decompress(compressed)))

    def where(self, function=None, **labels):
        """Only the samples that have `function` in their stack, and these labels."""
        return dataclasses.replace(self, samples=[
            sample for sample in self.samples
            if (function is None or function in sample.functions)
            and labels.items() <= sample.labels.items()])

    def total(self, kind=None):
        return self._sum(kind, lambda sample: [None])[None]

    def flat(self, kind=None):
        return self._sum(kind, lambda sample: sample.functions[:1])

    def cumulative(self, kind=None):
        return self._sum(kind, lambda sample: set(sample.functions))

    def by_label(self, key, kind=None):
        return self._sum(kind, lambda sample: [sample.labels.get(key)])

    def _sum(self, kind, keys_of):
        kind = kind or self.default_sample_type or self.sample_types[-1][0]
        assert kind in dict(self.sample_types), f"no {kind} in {self.sample_types}"
        totals = collections.Counter()
        for sample in self.samples:
            for key in keys_of(sample):
                totals[key] += sample.values[kind]
        return totals


def _varint(data, position):
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        shift += 7
        position += 1
    return value | data[position] << shift, position + 1


def _signed(value):
    return value - (value >> 63 << 64)


class _Message:
    def __init__(self, data):
        self.fields = collections.defaultdict(list)
        position = 0
        while position < len(data):
            tag, position = _varint(data, position)
            value, position = _varint(data, position)
            if tag & 7 == 2:
                value, position = data[position:position + value], position + value
            self.fields[tag >> 3].append(value)

    def __getitem__(self, field):
        return self.fields[field][-1] if self.fields[field] else 0

    def messages(self, field):
        return [_Message(data) for data in self.fields[field]]

    def numbers(self, field):
        for entry in self.fields[field]:
            if isinstance(entry, int):
                yield entry
                continue
            position = 0
            while position < len(entry):
                value, position = _varint(entry, position)
                yield value


def _unpack_profile(profile):
    """The numbers are the fields of profile.proto."""
    text = [entry.decode(errors="replace") for entry in profile.fields[6]]
    types = [(text[entry[1]], text[entry[2]]) for entry in profile.messages(1)]
    period_type = _Message(profile[11] or b"")
    mappings = {
        entry[1]: Mapping(entry[2], entry[3], entry[4], text[entry[5]], text[entry[6]],
                          bool(entry[7]))
        for entry in profile.messages(3)}
    functions = {entry[1]: (text[entry[2]], text[entry[3]], text[entry[4]])
                 for entry in profile.messages(5)}
    frames = {}
    for location in profile.messages(4):
        lines = location.messages(4) or [_Message(b"")]
        frames[location[1]] = [
            Frame(*functions.get(line[1], ("", "", "")), line[2], location[3],
                  mappings.get(location[2]), line is not lines[-1])
            for line in lines]
    samples = [
        Sample(dict(zip(dict(types), map(_signed, sample.numbers(2)))),
               {text[label[1]]: text[label[2]] if label[2] else _signed(label[3])
                for label in sample.messages(3)},
               [frame for location in sample.numbers(1) for frame in frames[location]])
        for sample in profile.messages(2)]
    return Profile(types, text[profile[14]], (text[period_type[1]], text[period_type[2]]),
                   profile[12], profile[9], profile[10],
                   [text[index] for index in profile.numbers(13)], list(mappings.values()), samples)
