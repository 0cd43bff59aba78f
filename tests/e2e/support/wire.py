"""Writes pprof files field by field, for tests of what other makers may write."""

import gzip


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    """A number, or else bytes or a list of numbers, which is packed."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value if isinstance(value, bytes) else b"".join(map(varint, value))
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    """Its fields are numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


class Maker:
    """`fields` are those of the file, but for its strings. Ids are `first_id` and each `step` on.
    A type is written "cpu/nanoseconds"."""

    def __init__(self, *types, period=("cpu/nanoseconds", 10_000_000), first_id=1, step=1):
        self.strings = {b"": 0}
        self.functions, self.locations = {}, {}
        self.first_id, self.step = first_id, step
        self.fields = [field(1, self.value_type(text))
                       for text in types or ("samples/count", "cpu/nanoseconds")]
        self.fields += [field(11, self.value_type(period[0])), field(12, period[1])]

    def string(self, text):
        text = text if isinstance(text, bytes) else text.encode()
        return self.strings.setdefault(text, len(self.strings))

    def value_type(self, text):
        return message(*map(self.string, text.split("/")))

    def number(self, table, key, number, *values):
        if key not in table:
            table[key] = self.first_id + self.step * len(table)
            self.fields.append(field(number, message(table[key]) + b"".join(values)))
        return table[key]

    def function(self, name):
        """A name, which is also its symbol, or the two of them."""
        names = name if isinstance(name, tuple) else (name, name)
        return self.number(self.functions, name, 5, field(2, self.string(names[0])),
                           field(3, self.string(names[1])), field(4, self.string("app.c")))

    def location(self, *names, mapping=0):
        """Its functions, innermost first."""
        lines = [field(4, message(self.function(name), 7)) for name in names]
        return self.number(self.locations, (names, mapping), 4, field(2, mapping),
                           field(3, 0x1000 + len(self.locations)), *lines)

    def sample(self, stack, *values, labels=(), packed=True):
        """`stack` is leaf first, and has names or the ids of locations."""
        ids = [frame if isinstance(frame, int) else self.location(frame) for frame in stack]
        numbers = message(ids, values) if packed else b"".join(
            [field(1, id) for id in ids] + [field(2, value) for value in values])
        self.fields.append(field(2, numbers + b"".join(
            field(3, message(self.string(key), 0, value) if isinstance(value, int)
                  else message(self.string(key), self.string(value))) for key, value in labels)))
        return self

    def bytes(self):
        return b"".join(self.fields + [field(6, text) for text in self.strings])

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(self.bytes(), 1))
        return path
