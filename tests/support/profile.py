"""A reader of profile.proto that shares no code with Sonde's, so that it can check it."""

import gzip
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path


def _varint(data, at):
    value = shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at


def _signed(value):
    return value - (1 << 64) if value >> 63 else value


class _Message:
    def __init__(self, data):
        self.fields = defaultdict(list)
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            assert key & 7 in (0, 2), f"wire type {key & 7} does not occur in profile.proto"
            value, at = _varint(data, at)
            if key & 7 == 2:
                assert at + value <= len(data), "a field runs past the end of its message"
                value, at = data[at : at + value], at + value
            self.fields[key >> 3].append(value)

    def number(self, field):
        return self.fields[field][-1] if self.fields[field] else 0

    def numbers(self, field):
        found = []
        for item in self.fields[field]:
            if isinstance(item, int):
                found.append(item)
                continue
            at = 0
            while at < len(item):
                value, at = _varint(item, at)
                found.append(value)
        return found

    def messages(self, field):
        return [_Message(item) for item in self.fields[field]]


@dataclass(frozen=True)
class Mapping:
    start: int
    limit: int
    offset: int
    file: str
    build_id: str


@dataclass(frozen=True)
class Frame:
    name: str
    system_name: str
    file: str
    line: int
    address: int
    inlined: bool
    mapping: Mapping | None


@dataclass
class Sample:
    frames: list[Frame]  # Leaf first, with inlined calls as frames of their own.
    values: dict[str, int]  # By sample type.
    labels: dict[str, str | int]

    @property
    def stack(self) -> list[str]:
        """The functions' names, leaf first."""
        return [frame.name for frame in self.frames]


class Profile:
    """A profile, read from a path or from bytes. Where a method takes `kind`, that is a sample
    type, by default the profile's own; keywords keep only the samples with those labels."""

    def __init__(self, source):
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        message = _Message(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
        self._strings = text = [item.decode(errors="replace") for item in message.fields[6]]
        assert text[:1] == [""], "the string table must start with the empty string"
        self.units = dict(map(self._value_type, message.messages(1)))
        self.types = list(self.units)
        self.default_type = text[message.number(14)] or self.types[-1]
        self.period_type = next(map(self._value_type, message.messages(11)), None)
        self.period = message.number(12)
        self.time_ns, self.duration_ns = message.number(9), message.number(10)
        self.drop_frames, self.keep_frames = text[message.number(7)], text[message.number(8)]
        self.comments = [text[index] for index in message.numbers(13)]
        mappings = {
            m.number(1): Mapping(*map(m.number, (2, 3, 4)), text[m.number(5)], text[m.number(6)])
            for m in message.messages(3)
        }
        self.mappings = list(mappings.values())
        functions = {
            f.number(1): [text[f.number(field)] for field in (2, 3, 4)] for f in message.messages(5)
        }
        locations = {
            location.number(1): self._frames(location, functions, mappings)
            for location in message.messages(4)
        }
        self.samples = [self._sample(sample, locations) for sample in message.messages(2)]

    def _value_type(self, message):
        return self._strings[message.number(1)], self._strings[message.number(2)]

    @staticmethod
    def _frames(location, functions, mappings):
        address = location.number(3)
        mapping = mappings[location.number(2)] if location.number(2) else None
        lines = location.messages(4)
        return [
            Frame(*functions[line.number(1)], line.number(2), address, i < len(lines), mapping)
            for i, line in enumerate(lines, 1)
        ] or [Frame(hex(address), "", "", 0, address, False, mapping)]

    def _sample(self, message, locations):
        text = self._strings
        return Sample(
            frames=[frame for location in message.numbers(1) for frame in locations[location]],
            values=dict(zip(self.types, map(_signed, message.numbers(2)), strict=True)),
            labels={
                text[label.number(1)]: text[label.number(2)] or _signed(label.number(3))
                for label in message.messages(3)
            },
        )

    def total(self, kind=None, where=None, **labels) -> int:
        """The sum over all samples, or over those for which `where(sample)` holds."""
        return sum(
            sample.values[kind or self.default_type]
            for sample in self.samples
            if labels.items() <= sample.labels.items() and (where is None or where(sample))
        )

    def flat(self, function, kind=None, **labels) -> int:
        return self.total(kind, lambda sample: sample.stack[:1] == [function], **labels)

    def cum(self, function, kind=None, **labels) -> int:
        return self.total(kind, lambda sample: function in sample.stack, **labels)

    def share(self, function, kind=None, **labels) -> float:
        """The part of the total, from 0 to 1, that has `function` on its stack."""
        total = self.total(kind, **labels)
        assert total, "the profile is empty"
        return self.cum(function, kind, **labels) / total

    def by_label(self, key, kind=None) -> Counter:
        """Totals by the label's value; None stands for samples without it."""
        totals = Counter()
        for sample in self.samples:
            totals[sample.labels.get(key)] += sample.values[kind or self.default_type]
        return totals

    @property
    def functions(self) -> set[str]:
        return {frame.name for sample in self.samples for frame in sample.frames}

    def __repr__(self):
        """The heaviest stacks, which is what a failed assertion needs to show."""
        stacks = Counter()
        for sample in self.samples:
            stacks[" < ".join(sample.stack[:8])] += sample.values[self.default_type]
        return f"Profile({self.default_type}: {stacks.most_common(8)})"


def check_for_stores(data: bytes) -> None:
    """What profile stores demand beyond pprof: valid UTF-8, and ids 1..n in file order."""
    message = _Message(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    for text in message.fields[6]:
        text.decode()
    for table in (3, 4, 5):
        ids = [entry.number(1) for entry in message.messages(table)]
        assert ids == list(range(1, len(ids) + 1)), f"the ids of field {table} are not 1..n"
