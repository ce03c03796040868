/* span.h: a range of addresses. Signal-safe. */
#ifndef SONDE_UNWIND_SPAN_H
#define SONDE_UNWIND_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uintptr_t start, end;
};

/* Whether `size` bytes at `address` lie inside. */
static inline bool span_holds(struct span span, uintptr_t address, size_t size)
{
    return address >= span.start && address <= span.end && size <= span.end - address;
}

#endif
