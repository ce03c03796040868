/* What the programs of this folder share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

/* A new block may hold old pointers, and so may the frames that later calls will have. Only
 * valgrind can tell those from real ones. */
static inline void *clean_block(size_t size)
{
    void *block = malloc(size);
    return memset(block, 0, size);
}

static NOINLINE void wipe_stack(void)
{
    char room[32 << 10];
    memset(room, 0, sizeof room);
    USE(room);
}

/* Prints the pid, and returns at the next line of input. */
static NOINLINE void await_line(void)
{
    char text[32];
    int length = snprintf(text, sizeof text, "ready %d.\n", getpid());
    if (write(STDOUT_FILENO, text, (size_t)length) != length)
        exit(2);
    while (read(STDIN_FILENO, text, 1) == 1 && *text != '\n')
        continue;
}
