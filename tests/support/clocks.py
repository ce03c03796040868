"""For programs that time themselves."""


def own_clocks(stdout: str) -> dict[str, int]:
    """The "NAME NUMBER" lines of a program's output."""
    pairs = (line.split() for line in stdout.splitlines())
    return {name: int(value) for name, value in pairs}
