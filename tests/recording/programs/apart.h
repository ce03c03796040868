/* apart.h: keeps a test program's functions on the stack under their own names. */
#ifndef SONDE_TESTS_RECORDING_APART_H
#define SONDE_TESTS_RECORDING_APART_H

#ifdef __clang__
#define APART __attribute__((noinline, disable_tail_calls))
#else
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

#endif
