#include <capstone/capstone.h>
#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "arch/disassembly.h"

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

static size_t new_instruction_size(const uint8_t *code, size_t size)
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

/* What follows each opcode: m a ModRM operand; b, w and d a constant of 1, 2 and 4 bytes; z one of
 * the operand's size up to 4; B and Z an operand and such a constant; * a case of its own. */
static const char one_byte_forms[] = "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "................"
                                     "................"
                                     "...m....zZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZ.Bmmmmmmmmmmmm"
                                     "................"
                                     "****....bz......"
                                     "bbbbbbbb********"
                                     "BBw...BZ*.w..b.."
                                     "mmmm....mmmmmmmm"
                                     "bbbbbbbbdd.b...."
                                     "......**......mm";
static const char two_byte_forms[] = "mmmm.........m.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "................"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "dddddddddddddddd"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBm.....mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

enum { TWO_BYTES = 0x100 }; /* Added to an opcode that follows 0F. */

/* The size of all that follows the opcode, at `rest`. */
static size_t rest_size(unsigned opcode, const uint8_t *rest, bool is_wide, bool is_narrow)
{
    size_t sized = is_narrow && !is_wide ? 2 : 4;
    switch (opcode < TWO_BYTES ? one_byte_forms[opcode] : two_byte_forms[opcode - TWO_BYTES]) {
    case '.':
        return 0;
    case 'b':
        return 1;
    case 'w':
        return 2;
    case 'd':
        return 4;
    case 'z':
        return sized;
    case 'm':
        return operand_size(rest);
    case 'B':
        return operand_size(rest) + 1;
    case 'Z':
        return operand_size(rest) + sized;
    default:
        break;
    }
    if (opcode == 0xf6 || opcode == 0xf7) /* Of these groups only `test` has a constant. */
        return operand_size(rest) + ((rest[0] >> 3 & 7) > 1 ? 0 : opcode == 0xf6 ? 1 : sized);
    if (opcode == 0xc8) /* enter */
        return 3;
    return opcode < 0xb8 || is_wide ? 8 : sized; /* mov with an address or a constant */
}

static enum arch_flow flow_of(unsigned opcode, uint8_t modrm)
{
    unsigned member = modrm >> 3 & 7;
    if ((opcode & ~0xfU) == 0x70 || (opcode & ~0xfU) == TWO_BYTES + 0x80 || (opcode & ~3U) == 0xe0)
        return FLOW_BRANCH;
    if (opcode == 0xe8 || (opcode == 0xff && member == 2))
        return FLOW_CALL;
    if (opcode == 0xe9 || opcode == 0xeb || (opcode == 0xff && member == 4))
        return FLOW_JUMP;
    /* ret, hlt and ud2 */
    if (opcode == 0xc2 || opcode == 0xc3 || opcode == 0xf4 || opcode == TWO_BYTES + 0x0b)
        return FLOW_END;
    return opcode == 0x90 || opcode == 0xcc || opcode == TWO_BYTES + 0x1f ? FLOW_PADDING : FLOW_ON;
}

static struct arch_instruction decode(const uint8_t *code, size_t size)
{
    uint8_t bytes[2 * LONGEST_INSTRUCTION] = {0};
    memcpy(bytes, code, size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION);
    const uint8_t *at = bytes;
    bool is_wide = false, is_narrow = false;
    for (; is_prefix(*at); at++) {
        is_wide = (*at & 0xf8) == 0x48;
        is_narrow |= *at == 0x66;
    }
    unsigned opcode = *at++;
    if (opcode == 0x0f)
        opcode = TWO_BYTES + *at++;
    bool is_new = opcode == 0x62 || opcode == 0xc4 || opcode == 0xc5 ||
                  opcode == TWO_BYTES + 0x38 || opcode == TWO_BYTES + 0x3a;
    size_t rest = rest_size(opcode, at, is_wide, is_narrow);
    size_t length = is_new ? new_instruction_size(code, size) : (size_t)(at - bytes) + rest;
    if (length == 0 || length > size)
        return (struct arch_instruction){.size = 1, .flow = FLOW_END};

    struct arch_instruction instruction = {.size = length, .flow = flow_of(opcode, *at)};
    bool is_direct = opcode != 0xff && instruction.flow >= FLOW_BRANCH;
    if (is_direct && rest == sizeof instruction.distance)
        memcpy(&instruction.distance, at, rest);
    else if (is_direct)
        instruction.distance = *at - (*at & 0x80) * 2;
    return instruction;
}

static uint64_t plt_slot(const uint8_t *plt, size_t size, uint64_t address, size_t entry_size,
                         size_t at)
{
    enum { STUB_SIZE = 16, SHORT_STUB_SIZE = 8, JUMP_SIZE = 6 };
    size_t stub_size = entry_size == SHORT_STUB_SIZE ? SHORT_STUB_SIZE : STUB_SIZE;
    size_t stub = at / stub_size * stub_size;
    for (size_t end = stub + JUMP_SIZE; end <= stub + stub_size && stub + stub_size <= size;
         end++) {
        int32_t distance;
        memcpy(&distance, plt + end - sizeof distance, sizeof distance);
        if (memcmp(plt + end - JUMP_SIZE, "\xff\x25", 2) == 0) /* jmp *distance(%rip) */
            return address + end + (uint64_t)distance;
    }
    return 0;
}

const struct arch_instruction_set x86_64_instructions = {
    .machine = EM_X86_64,
    .capstone = CS_ARCH_X86,
    .capstone_mode = CS_MODE_64,
    .unit = 1,
    .function_alignment = 16,
    .irelative = R_X86_64_IRELATIVE,
    .decode = decode,
    .new_instruction_size = new_instruction_size,
    .plt_slot = plt_slot,
};
