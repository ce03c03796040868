/* random.h: bytes that nobody can guess. Any thread; not signal-safe. */
#ifndef SONDE_BASE_RANDOM_H
#define SONDE_BASE_RANDOM_H

#include <stddef.h>

#include "base/error.h"

/* `size` is at most 256. */
bool random_fill(void *data, size_t size, struct error *err);

#endif
