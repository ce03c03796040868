"""The numbers with which /proc/PID/syscall starts, on this processor."""

import platform

READ, WRITE = (63, 64) if platform.machine() == "aarch64" else (0, 1)
