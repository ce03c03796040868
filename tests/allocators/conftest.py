import pytest

from support import BUILD, ROOT, program, run

UNAVAILABLE = 77


@pytest.fixture(scope="session")
def with_mimalloc(tmp_path_factory):
    """`with_mimalloc(OPTION…)` builds own_calls with mimalloc's source, as its makers advise."""
    done = run(ROOT / "scripts/mimalloc-source", env={"BUILD_DIR": BUILD}, status=None)
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    source = BUILD / "mimalloc"
    built = {}

    def build(*options):
        if options not in built:
            folder = tmp_path_factory.mktemp("mimalloc")
            common = ["-O2", "-g1", "-w", f"-I{source}/include", *options]
            defines = ["-DNDEBUG", "-DMI_MALLOC_OVERRIDE", "-fno-builtin-malloc"]
            run("c++", *common, *defines, "-xc++", "-c", source / "src/static.c", cwd=folder)
            own = [ROOT / "tests/allocators/programs/own_calls.cc", "-DUSES_mimalloc"]
            run("c++", *common, "-fno-builtin", "static.o", *own, "-o", "own_calls", cwd=folder)
            built[options] = folder / "own_calls"
        return built[options]

    return build


@pytest.fixture(
    params=[
        "jemalloc",
        "tcmalloc",
        "shared_mimalloc",
        pytest.param("mimalloc", marks=pytest.mark.slow),
    ]
)
def own_calls(request):
    """The program, with each allocator."""
    if request.param == "mimalloc":
        return request.getfixturevalue("with_mimalloc")()
    return program(f"own_calls_{request.param}")
