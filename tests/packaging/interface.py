"""The names that users rely on. Running this file adds the build's own to interface.txt."""

import json
import textwrap
from pathlib import Path

from support import AGENT, SONDE, run

RECORD = Path(__file__).with_name("interface.txt")


def recorded() -> dict[str, set[str]]:
    """Each line of the record is `KIND: NAME…`, and a kind may have several."""
    names = {}
    for line in RECORD.read_text().splitlines():
        if line and not line.startswith("#"):
            kind, _, rest = line.partition(":")
            names.setdefault(kind, set()).update(rest.split())
    return names


def built() -> dict[str, set[str]]:
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", AGENT).stdout.split()
    names = {"symbols": set(exported)}
    for command in json.loads(run(SONDE, "help", "--format", "json").stdout)["commands"]:
        spellings = names[f"sonde {command['name']}"] = set()
        for option in command["options"]:
            spellings |= {option["name"], option["alias"] or option["name"]}
            spellings |= {f"{option['name']}={choice}" for choice in option["choices"]}
    return names


def record() -> None:
    names = recorded()
    for kind, found in built().items():
        names.setdefault(kind, set()).update(found)
    lines = [line for line in RECORD.read_text().splitlines() if line.startswith("#")]
    for kind in sorted(names):
        wrapped = textwrap.wrap(
            " ".join(sorted(names[kind])),
            98 - len(kind),
            break_on_hyphens=False,
            break_long_words=False,
        )
        lines += ["", *(f"{kind}: {part}".rstrip() for part in wrapped or [""])]
    RECORD.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    record()
