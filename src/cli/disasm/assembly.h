/* assembly.h: machine code with the value of each instruction. Not signal-safe. */
#ifndef SONDE_CLI_DISASM_ASSEMBLY_H
#define SONDE_CLI_DISASM_ASSEMBLY_H

#include "report/print/text_output.h"
#include "symbols/disassemble.h"

struct assembly_routine {
    const char *function, *binary;
    uint32_t mapping;
    uint64_t start, end; /* In the file, as are the instructions' addresses. */
    int64_t flat, cum;   /* A sample counts once, however often its stack passes through. */
    instruction_list instructions;
};

struct assembly_file {
    struct symbol_module *module; /* NULL if it was not needed or not found. */
    uint64_t bias;
    bool was_sought;
};

struct assembly {
    VEC(struct assembly_routine) routines; /* By name. */
    VEC(struct assembly_file) files;       /* By mapping. */
    struct arena texts;
    bool has_match; /* Even if its code was not found. */
};

struct assembly_request {
    struct pattern *functions;
    const char *binary; /* What may be the program's file; or NULL. */
    bool is_intel;
};

/* Lists the sampled functions whose names match, or into which a matching one was inlined. Warns of
 * those without code. Call disassemble_load first. The assembly borrows the view. */
void assembly_build(struct assembly *assembly, const struct view *view,
                    struct assembly_request request, struct warnings *warnings);

void assembly_free(struct assembly *assembly);

/* In pprof's layout, and as JSON. */
void assembly_print(struct text_output *output, const struct view *view,
                    const struct assembly *assembly);
void assembly_print_json(struct text_output *output, const struct view *view,
                         const struct assembly *assembly);

#endif
