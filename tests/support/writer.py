"""Writes profile.proto files with known contents, independently of Sonde."""

import gzip
from dataclasses import dataclass
from pathlib import Path

CPU = (("samples", "count"), ("cpu", "nanoseconds"))
OWN_KERNEL = "[kernel.own]"  # It lies where Sonde's profiles have the kernel.


@dataclass(frozen=True)
class Line:
    function: str
    file: str = ""
    line: int = 0
    start_line: int = 0


@dataclass(frozen=True)
class Place:
    """A location. Its lines are innermost first."""

    lines: tuple[Line, ...] = ()
    address: int = 0
    binary: str = "/srv/app"


def _varint(number):
    number &= 2**64 - 1
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def _fields(*pairs):
    return b"".join(
        _varint(tag << 3 | 2) + _varint(len(value)) + value
        if isinstance(value, bytes)
        else _varint(tag << 3) + _varint(value)
        for tag, value in pairs
    )


class _Table(dict):
    """Numbers its keys from 1, as they are asked for."""

    def __missing__(self, key):
        self[key] = len(self) + 1
        return self[key]


def _places(stack):
    if isinstance(stack, str):
        stack = stack.split(";") if stack else []
    return [Place((Line(frame),)) if isinstance(frame, str) else frame for frame in stack]


def write_profile(path, samples, types=CPU, period=("cpu", "nanoseconds", 10**7), comments=()):
    """Each sample is (stack, values) or (stack, values, labels). A stack is root first: names
    joined by ";", or a list of names and `Place`s. A label is text, or (number, unit)."""
    strings, places, functions, binaries = _Table(), _Table(), _Table(), _Table()

    def text(value):
        return strings[value] if value else 0

    def label(key, value):
        if isinstance(value, str):
            return _fields((1, text(key)), (2, text(value)))
        return _fields((1, text(key)), (3, value[0]), (4, text(value[1])))

    def line(entry):
        return _fields(
            (1, functions[entry.function, entry.file, entry.start_line]), (2, entry.line)
        )

    top = [(1, _fields((1, text(name)), (2, text(unit)))) for name, unit in types]
    for stack, values, *labels in samples:
        sample = [(1, places[place]) for place in reversed(_places(stack))]
        sample += [(2, value) for value in values]
        sample += [(3, label(*pair)) for pair in (labels[0].items() if labels else ())]
        top.append((2, _fields(*sample)))
    for place, number in places.items():
        head = (1, number), (2, binaries[place.binary]), (3, place.address)
        top.append((4, _fields(*head, *((4, line(entry)) for entry in place.lines))))
    for (name, file, start_line), number in functions.items():
        top.append((5, _fields((1, number), (2, text(name)), (4, text(file)), (5, start_line))))
    for binary, number in binaries.items():
        extent = [(2, -(2**32)), (3, -1)] if binary == OWN_KERNEL else [(3, 2**32)]
        top.append((3, _fields((1, number), *extent, (5, text(binary)), (7, 1))))
    top += [(11, _fields((1, text(period[0])), (2, text(period[1])))), (12, period[2])]
    top += [(13, text(comment)) for comment in comments]
    top += [(6, value.encode(errors="surrogateescape")) for value in ["", *strings]]
    Path(path).write_bytes(gzip.compress(_fields(*top)))
    return Path(path).resolve()


def write_cpu_profile(path, counts, **options):
    """A CPU profile at 100 Hz, from {stack: number of samples}."""
    return write_profile(path, [(s, (n, n * 10**7)) for s, n in counts.items()], **options)
