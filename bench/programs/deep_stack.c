/* Computes at the bottom of a stack.   usage: deep_stack DEPTH STEPS */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void descend(long depth, long steps)
{
    if (depth > 1) {
        descend(depth - 1, steps);
    } else {
        unsigned long state = 1;
        for (long i = 0; i < steps; i++) {
            state = state * 6364136223846793005UL + 1;
            __asm__ volatile("" : "+r"(state));
        }
    }
    __asm__ volatile(""); /* Keeps the call above from becoming a jump. */
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: deep_stack DEPTH STEPS\n", stderr);
        return 2;
    }
    descend(atol(argv[1]), atol(argv[2]));
    return 0;
}
