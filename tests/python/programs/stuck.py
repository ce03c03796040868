"""Threads that wait in several ways. After a line of input it ends, or with "crash" crashes."""

import ctypes
import os
import sys
import threading

gate = threading.Lock()
gate.acquire()


class Door:
    def knock(self):
        gate.acquire()  # waits for the gate


def listen():
    os.read(os.pipe()[0], 1)  # reads


def fall():
    ctypes.string_at(8)  # crashes


def converse():
    print("ready", os.getpid(), flush=True)
    if sys.stdin.readline() == "crash\n":  # waits for input
        fall()


for target in (Door().knock, listen):
    threading.Thread(target=target, daemon=True).start()
converse()
