"""What every recording of a real program must satisfy."""

from support import Profile, Recording

FAST = ["--cpu-hz", 250]
EVERYTHING = [*FAST, "--heap-rate", "16K", "--mutex-fraction", 1, "--block-rate", "1us", "--trace"]


def assert_whole_stacks(profile: Profile, kind: str) -> None:
    """At least 99% reach their root. Two strays are let pass where that is more than 1%."""
    total, cut = profile.total(kind), profile.cum("[truncated]", kind)
    assert total > 0
    assert cut <= max(total / 100, 2), f"{cut} of {total} are truncated: {profile}"


def assert_believable(recording: Recording) -> None:
    cpu, allocs = recording.profile("cpu"), recording.profile("allocs")
    assert_whole_stacks(cpu, "samples")
    assert_whole_stacks(allocs, "alloc_space")
    frames = {frame for p in (cpu, allocs) for sample in p.samples for frame in sample.frames}
    assert [f for f in frames if f.mapping and "libsonde" in f.mapping.file] == []
    assert not {sample.stack[0] for sample in allocs.samples} & {"malloc", "calloc", "operator new"}


def share_matching(profile: Profile, text: str) -> float:
    """The part of the total that is under a function with `text` in its name."""
    return profile.total(where=lambda s: any(text in name for name in s.stack)) / profile.total()
