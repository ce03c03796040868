/* hash.h: the agent's one hash function. Signal-safe. */
#ifndef SONDE_AGENT_OS_HASH_H
#define SONDE_AGENT_OS_HASH_H

#include <stdint.h>

/* Hashes a word; no two give the same result. */
static inline uint64_t hash64(uint64_t word)
{
    word = (word ^ word >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 29;
}

#endif
