"""Does a little of all that a profile of Python must get right, and prints the CPU time of its
timed parts by its own clock."""

import asyncio
import ctypes
import json
import sys
import threading
import time
import zlib

SECONDS = float(sys.argv[1])
DATA = bytes(range(256)) * 400
kept = []


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(5000):
            number *= number  # hot


class Cache:
    @staticmethod
    def remember(seconds):
        def inner():
            spin(seconds)  # calls spin

        inner()


def numbers(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(30):
            yield sum(range(number * 20))


def generate(seconds):
    sum(numbers(seconds))


def squeeze(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        zlib.compress(DATA)  # calls zlib


def key(number):
    return sum(range(100)) * number % 1009


def order(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sorted(range(300), key=key)


async def serve(seconds):
    await asyncio.sleep(0)
    spin(seconds)


async def handle(seconds):
    await serve(seconds)


def await_it(seconds):
    asyncio.run(handle(seconds))


def größe_大小(depth):
    return größe_大小(depth - 1) if depth else kept.append(bytearray(1 << 25))


def compile_again():
    """Each function is freed before the next is made, mostly in the same place. The size of its
    block tells which it is."""
    for number in range(100, 300):
        source = "\n" * number + f"def made{number}(): return len(bytes({number} << 17))"
        names = {}
        exec(compile(source, f"<text{number}>", "exec"), names)
        names.pop(f"made{number}")()


def leak():
    # Adding to 300 would allocate an integer on the line that is measured.
    for size in (300, 301) * 75000:
        passing = bytes(size)  # passes
        kept.append(passing + b"!" * 100)  # leaks


def hog(turns, stop):
    while not stop:
        sum(range(30000))
        turns.append(None)


def polite(turns):
    """Whenever the hog has run during its sleep, it has had to wait for the GIL."""
    waits = 0
    while waits < 20:
        before = len(turns)
        time.sleep(0.001)
        waits += len(turns) > before


def contend():
    turns, stop = [], []
    thread = threading.Thread(target=hog, args=(turns, stop))
    thread.start()
    polite(turns)
    stop.append(True)
    thread.join()


def main():
    spent = {}
    parts = {Cache.remember: 0.3, generate: 0.2, squeeze: 0.25, order: 0.1, await_it: 0.15}
    for function, share in parts.items():
        start = time.thread_time()
        function(SECONDS * share)
        spent[function.__qualname__] = time.thread_time() - start
    print(json.dumps(spent))
    sys.setrecursionlimit(10000)
    größe_大小(200)
    größe_大小(3000)
    compile_again()
    leak()
    contend()


main()
# The leaked objects are still there at the end.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
