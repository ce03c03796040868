"""Pools of processes, started in each way that multiprocessing knows."""

import multiprocessing


def work(number):
    return sum(i * i % 7 for i in range(300_000 + number))


if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(3) as pool:
            print(method, sum(pool.map(work, range(12), chunksize=1)))
