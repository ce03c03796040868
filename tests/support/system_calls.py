"""The numbers with which /proc/PID/syscall starts, on this processor."""

import platform

READ, WRITE = (63, 64) if platform.machine() == "aarch64" else (0, 1)
FUTEX = 98 if platform.machine() == "aarch64" else 202
# mmap, mprotect, munmap, brk and mremap.
MAPPING = (222, 226, 215, 214, 216) if platform.machine() == "aarch64" else (9, 10, 11, 12, 25)
