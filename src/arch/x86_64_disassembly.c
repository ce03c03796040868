#include "arch/disassembly.h"

#include <stdbool.h>
#include <string.h>

enum { LONGEST_INSTRUCTION = 15, MAP_0F = 1, MAP_0F38, MAP_0F3A };

/* The ModRM byte, with the index byte and the displacement that it calls for. */
static size_t operand_size(const uint8_t *modrm)
{
    unsigned mode = modrm[0] >> 6;
    bool has_index = mode != 3 && (modrm[0] & 7) == 4;
    bool is_absolute = mode == 0 && (modrm[has_index] & 7) == 5;
    return 1 + has_index + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

static bool is_prefix(uint8_t byte)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    return (byte & 0xf0) == 0x40 || memchr(prefixes, byte, sizeof prefixes) != NULL;
}

size_t arch_new_instruction_size(const uint8_t *code, size_t size)
{
    uint8_t bytes[2 * LONGEST_INSTRUCTION] = {0};
    size = size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION;
    memcpy(bytes, code, size);
    const uint8_t *at = bytes;
    while (is_prefix(*at))
        at++;
    unsigned map = MAP_0F;
    if (at[0] == 0x62 || at[0] == 0xc4) { /* EVEX, and the long form of VEX. */
        map = at[1] & 7;
        at += at[0] == 0x62 ? 4 : 3;
    } else if (at[0] == 0xc5) {
        at += 2;
    } else if (at[0] == 0x0f && (at[1] == 0x38 || at[1] == 0x3a)) {
        map = at[1] == 0x38 ? MAP_0F38 : MAP_0F3A;
        at += 2;
    } else if (at[0] == 0x0f &&
               (at[1] == 0x01 || at[1] == 0x1e || at[1] == 0xae || at[1] == 0xc7)) {
        at += 1;
    } else {
        return 0;
    }
    uint8_t opcode = *at++;
    bool has_immediate = map == MAP_0F3A ||
                         (map == MAP_0F && ((opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 ||
                                            (opcode >= 0xc4 && opcode <= 0xc6)));
    bool is_vzero = map == MAP_0F && opcode == 0x77;
    size_t length = (size_t)(at - bytes) + (is_vzero ? 0 : operand_size(at)) + has_immediate;
    return length <= size ? length : 0;
}
