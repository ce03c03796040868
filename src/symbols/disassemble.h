/* disassemble.h: the machine code behind a profile's mappings. Addresses are the file's own.
 *
 * Capstone is loaded at first use: linking it would slow the start of every command.
 * One thread; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_DISASSEMBLE_H
#define SONDE_SYMBOLS_DISASSEMBLE_H

#include "base/error.h"
#include "profile/profile.h"
#include "symbols/common/module.h"

struct instruction {
    uint64_t address;
    const char *text;
    const char *target;         /* The other function that it calls or jumps to, or NULL. */
    struct symbol_chain source; /* Lasts as long as the module. */
    int64_t flat, cum;          /* The caller's to fill. */
};

typedef VEC(struct instruction) instruction_list;

/* Call before disassemble. False if Capstone is not installed. */
bool disassemble_load(struct error *err);

/* Reads single instructions, with Capstone's details. Opening gives NULL if that is not installed.
 */
struct instruction_decoder *decoder_open(void);
void decoder_close(struct instruction_decoder *decoder);

/* The first instruction of `code`, until the next call; or NULL. */
const struct cs_insn *decoder_read(struct instruction_decoder *decoder, const uint8_t *code,
                                   size_t size, uint64_t address);

/* The file of a mapping, and what to subtract from the mapping's addresses. `binary`, which may be
 * NULL, is tried first. The caller destroys the module; NULL means that this build was not found.
 */
struct symbol_module *disassemble_open(const struct profile *profile, uint32_t mapping,
                                       const char *binary, uint64_t *bias, struct error *err);

/* Appends the instructions from `start` to `end`, with their text in `texts`. False if the file
 * does not hold that code, or it is for a processor that Sonde does not know. */
bool disassemble(struct symbol_module *module, uint64_t start, uint64_t end, bool is_intel,
                 instruction_list *instructions, struct arena *texts);

#endif
