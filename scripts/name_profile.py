#!/usr/bin/python3
"""Names the functions in a saved profile of a stripped program, from files that have its symbols.

Each FILE is a debug file or an unstripped build of the program or of a library. It is matched by
its build id, and read by binutils' addr2line.
"""

import argparse
import gzip
import re
import subprocess
import sys
from collections.abc import Iterator

# The fields of profile.proto.
MAPPING, LOCATION, FUNCTION, STRING = 3, 4, 5, 6
ID, START, BUILD_ID = 1, 2, 6
LOCATION_MAPPING, ADDRESS, LINE = 2, 3, 4

Field = tuple[int, int | bytes]


def read_fields(data: bytes) -> Iterator[Field]:
    position = 0

    def read_number() -> int:
        nonlocal position
        value = shift = 0
        while True:
            value |= (data[position] & 0x7F) << shift
            position, shift = position + 1, shift + 7
            if data[position - 1] < 0x80:
                return value

    while position < len(data):
        tag, value = read_number(), read_number()
        yield tag >> 3, data[position:position + value] if tag & 7 else value
        position += value if tag & 7 else 0


def write_number(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + write_number(value >> 7)


def write_fields(*fields: Field) -> bytes:
    return b"".join(write_number(key << 3) + write_number(value) if isinstance(value, int)
                    else write_number(key << 3 | 2) + write_number(len(value)) + value
                    for key, value in fields)


def numbers(message: bytes) -> dict[int, int]:
    return {key: value for key, value in read_fields(message) if isinstance(value, int)}


def run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def look_up(path: str, offsets: list[int]) -> Iterator[list[tuple[str, str, int]]]:
    """The function, file and line at each offset from the first page of code, innermost first."""
    first = int(re.findall(r"LOAD +\w+ (\w+).* R.E ", run("readelf", "-lW", path))[0], 16) & -4096
    text = run("addr2line", "-aifCe", path, text="".join(f"{first + each:x}\n" for each in offsets))
    for answer in re.split(r"^0x\w+\n", text, flags=re.MULTILINE)[1:]:
        yield [(name, file.strip("?"), int(line or 0))
               for name, file, line in re.findall(r"(.*)\n(.*):\??(\d*).*\n", answer)
               if name != "??"]


def name_profile(data: bytes, paths: dict[str, str]) -> tuple[bytes, set[str]]:
    """The profile with its new names, and the files that matched."""
    fields = list(read_fields(data))
    messages = {kind: [(place, value) for place, (key, value) in enumerate(fields)
                       if key == kind and isinstance(value, bytes)]
                for kind in (MAPPING, LOCATION, FUNCTION, STRING)}
    strings = [value.decode() for _, value in messages[STRING]]
    locations = [(place, numbers(value)) for place, value in messages[LOCATION]]
    last_id = max((numbers(value)[ID] for _, value in messages[FUNCTION]), default=0)
    functions: dict[tuple[str, str], int] = {}
    matched = set()
    for mapping in (numbers(value) for _, value in messages[MAPPING]):
        if not (path := paths.get(strings[mapping.get(BUILD_ID, 0)])):
            continue
        matched.add(path)
        inside = [each for each in locations if each[1].get(LOCATION_MAPPING) == mapping[ID]]
        offsets = [location[ADDRESS] - mapping[START] for _, location in inside]
        for (place, location), frames in zip(inside, look_up(path, offsets)):
            ids = [functions.setdefault(frame[:2], last_id + len(functions) + 1)
                   for frame in frames]
            lines = [(LINE, write_fields((1, id), (2, frame[2]))) for id, frame in zip(ids, frames)]
            if lines:
                fields[place] = LOCATION, write_fields(*location.items(), *lines)
    for index, ((name, file), id) in enumerate(functions.items()):
        first = len(strings) + 2 * index
        fields += [(STRING, name.encode()), (STRING, file.encode()),
                   (FUNCTION, write_fields((ID, id), (2, first), (4, first + 1)))]
    return write_fields(*fields), matched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", metavar="PROFILE")
    parser.add_argument("files", metavar="FILE", nargs="+")
    parser.add_argument("-o", "--output", required=True)
    options = parser.parse_args()
    try:
        paths = {id: path for path in options.files
                 for id in re.findall(r"Build ID: (\w+)", run("readelf", "-n", path))}
        with gzip.open(options.profile) as source:
            named, matched = name_profile(source.read(), paths)
        if not matched:
            sys.exit("name_profile: no FILE has a build id that is in the profile")
        with gzip.open(options.output, "wb") as output:
            output.write(named)
    except subprocess.CalledProcessError as error:
        sys.exit(f"name_profile: {error.stderr.strip()}")
    except (OSError, EOFError) as error:
        sys.exit(f"name_profile: {error}")
    for path in sorted(set(options.files) - matched):
        print(f"name_profile: {path} matches nothing in the profile", file=sys.stderr)


if __name__ == "__main__":
    main()
