"""Works in the children of a pool, which are started in the way that the argument names."""

import multiprocessing
import sys
import time


def crunch(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def before_the_fork():
    crunch(0.1)


if __name__ == "__main__":
    before_the_fork()
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    pool.map(crunch, [0.15, 0.15])
    pool.close()
    pool.join()
