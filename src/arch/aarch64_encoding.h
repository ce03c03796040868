/* aarch64_encoding.h: the fields of arm64's instructions. Signal-safe. */
#ifndef SONDE_ARCH_AARCH64_ENCODING_H
#define SONDE_ARCH_AARCH64_ENCODING_H

#include <stdbool.h>
#include <stdint.h>

enum { A64_SIZE = 4 };

#define A64_NOP UINT32_C(0xd503201f)
#define A64_BTI_C UINT32_C(0xd503245f)
#define A64_BTI_JC UINT32_C(0xd50324df)
#define A64_PACIASP UINT32_C(0xd503233f)
#define A64_PACIBSP UINT32_C(0xd503237f)
#define A64_SIGN_TO_CHECK UINT32_C(0x80) /* Added to either, it gives autiasp or autibsp. */
#define A64_B UINT32_C(0x14000000)
#define A64_RET UINT32_C(0xd65f03c0)

static inline uint32_t a64_at(const uint8_t *code)
{
    uint32_t word;
    __builtin_memcpy(&word, code, sizeof word);
    return word;
}

/* The signed number in `bits` bits from bit `low`. */
static inline int64_t a64_signed(uint32_t word, int low, int bits)
{
    int64_t sign = INT64_C(1) << (bits - 1);
    return ((int64_t)(word >> low & (2 * sign - 1)) ^ sign) - sign;
}

/* b or bl */
static inline bool a64_is_long_branch(uint32_t word)
{
    return (word & 0x7c000000) == A64_B;
}

/* How many bits from bit 5 hold the distance of b.cond, cbz, cbnz, tbz or tbnz; else 0. */
static inline int a64_conditional_bits(uint32_t word)
{
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
        return 19;
    return (word & 0x7e000000) == 0x36000000 ? 14 : 0;
}

/* From the start of either kind of branch to its target. */
static inline int64_t a64_distance(uint32_t word)
{
    int bits = a64_conditional_bits(word);
    return (bits != 0 ? a64_signed(word, 5, bits) : a64_signed(word, 0, 26)) * A64_SIZE;
}

/* adr or adrp */
static inline bool a64_is_address(uint32_t word)
{
    return (word & 0x1f000000) == 0x10000000;
}

static inline uint64_t a64_address(uint32_t word, uint64_t at)
{
    uint64_t number = (uint64_t)a64_signed(word, 5, 19) << 2 | (word >> 29 & 3);
    return word >> 31 ? (at & ~UINT64_C(0xfff)) + (number << 12) : at + number;
}

#endif
