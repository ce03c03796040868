/* hash.h: fast hashes for tables in memory. Never store one. Signal-safe. */
#ifndef SONDE_BASE_HASH_H
#define SONDE_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Folds `word` into `hash`. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product =
        (__uint128_t)(hash ^ word ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_word_at(uint64_t hash, const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return hash_mix(hash, word);
}

/* The last word overlaps the one before it, which spares a loop over the odd bytes. */
static inline uint64_t hash_bytes(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t hash = hash_mix(0, size);
    uint64_t word = 0;
    if (size < sizeof word) {
        for (; size > 0; size--)
            word = word << 8 | (unsigned char)bytes[size - 1];
        return hash_mix(hash, word);
    }
    for (size_t at = 0; at + sizeof word < size; at += sizeof word)
        hash = hash_word_at(hash, bytes + at);
    return hash_mix(hash_word_at(hash, bytes + size - sizeof word), 0);
}

#endif
