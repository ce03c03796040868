"""PostgreSQL under pgbench."""

import dataclasses
import os
import re
import shutil
from pathlib import Path

from harness import Bench, Command, Skip, measure, wait_until
from suites._peers import cpu_row
from suites._servers import Service, Variant, serving, under_load

NOBODY = 65534


def as_user(command: Command) -> Command:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return command
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return dataclasses.replace(command, words=[*drop, *command.words])


def service(bench: Bench) -> Service:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not installed:
        raise Skip("PostgreSQL is not installed")
    programs = installed[-1]
    model = bench.folder / "model"
    measure(
        as_user(Command([programs / "initdb", "--no-sync", "-A", "trust", "-U", "bench", model]))
    )

    def server_of(data: Path, port: int) -> Command:
        options = ["-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        return Command([programs / "postgres", *options, "-c", "autovacuum=off"])

    def server(port: int, folder: Path) -> Command:
        folder.chmod(0o777)
        measure(as_user(Command(["cp", "-a", model, folder / "data"])))
        return server_of(folder / "data", port)

    def pgbench(port: int, *options: object) -> Command:
        address = ["-h", "127.0.0.1", "-p", port, "-U", "bench"]
        ready = Command(["sh", "-c", '"$@" || true', "sh", programs / "pg_isready", *address])
        wait_until(lambda: "accepting" in measure(ready).stdout, "PostgreSQL")
        return Command([programs / "pgbench", *address, *options, "postgres"])

    def transactions(output: str) -> float:
        return float(re.findall(r"actually processed: (\d+)", output)[0])

    loaded = Service(server, lambda port: pgbench(port, "-n", "-c", 4, "-T", 6), transactions)
    empty = dataclasses.replace(loaded, server=lambda port, _: server_of(model, port))
    with serving(bench, empty, as_user) as (job, port):
        measure(pgbench(port, "-i", "-s", 4))
        job.stop()
    return loaded


def run(bench: Bench) -> None:
    bench.folder.chmod(0o777)
    for part in ("bin", "lib"):  # That user may not reach the build.
        shutil.copytree(bench.sonde.parents[1] / part, bench.folder / part, symlinks=True)
    public = dataclasses.replace(
        bench, sonde=bench.folder / "bin/sonde", rounds=min(bench.rounds, 5)
    )
    variants: dict[str, Variant] = {
        "bare": as_user,
        "control": as_user,
        "sonde": lambda command: as_user(public.profiled(command)),
    }
    cpu_row(bench, "CPU for a transaction", under_load(public, service(bench), variants), 1.01)
