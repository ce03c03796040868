"""Spends its time in several ways, and prints the CPU time of each by its own clock."""

import asyncio
import json
import sys
import time
import zlib

SECONDS = float(sys.argv[1])
DATA = bytes(range(256)) * 400
spent = {}


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(5000):
            number * number


class Cache:
    def remember(self, seconds):
        def inner():
            spin(seconds)

        inner()


def numbers(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        yield from range(100)
        for number in range(3000):
            yield number * number


def generate(seconds):
    sum(numbers(seconds))


def squeeze(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        zlib.compress(DATA)  # calls zlib


def key(number):
    return -number * number % 1009


def order(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sorted(range(3000), key=key)


async def serve(seconds):
    await asyncio.sleep(0)
    spin(seconds)


async def handle(seconds):
    await serve(seconds)


def wait(seconds):
    asyncio.run(handle(seconds))


def main():
    parts = {Cache().remember: 0.3, generate: 0.2, squeeze: 0.25, order: 0.1, wait: 0.15}
    for function, share in parts.items():
        start = time.thread_time()
        function(SECONDS * share)
        spent[function.__qualname__] = time.thread_time() - start
    print(json.dumps(spent))


main()
