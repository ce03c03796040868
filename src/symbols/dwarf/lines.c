#include "symbols/dwarf/lines.h"

#include <dwarf.h>

#include "symbols/common/bytes.h"

struct line_program {
    struct byte_reader code;
    uint64_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts; /* Of the standard opcodes, from 1. */
    struct line_row row;
};

static const struct line_row first_row = {.file = 1, .line = 1};

static bool read_header(struct line_program *program, struct byte_reader section)
{
    uint64_t length = bytes_number(&section, 4);
    size_t offset_size = length == UINT32_MAX ? 8 : 4;
    struct byte_reader unit =
        bytes_take(&section, offset_size == 8 ? bytes_number(&section, 8) : length);
    uint64_t version = bytes_number(&unit, 2);
    if (version >= 5)
        bytes_take(&unit, 2); /* The sizes of an address and of a segment. */
    struct byte_reader header = bytes_take(&unit, bytes_number(&unit, offset_size));
    program->instruction_size = bytes_number(&header, 1);
    bytes_take(&header, version >= 4 ? 2 : 1); /* Operations in an instruction; is_stmt. */
    program->line_base = (int8_t)bytes_number(&header, 1);
    program->line_range = bytes_number(&header, 1);
    program->opcode_base = bytes_number(&header, 1);
    program->operand_counts = bytes_take(&header, program->opcode_base - 1).at;
    program->code = unit;
    program->row = first_row;
    return version >= 2 && version <= 5 && !header.failed && program->line_range != 0;
}

/* Linkers put a dropped function at 0 or 1, or at the very top, where its end wraps around. */
static void end_sequence(struct line_table *table, uint64_t end)
{
    size_t number = table->starts.count - 1;
    size_t first = table->starts.items[number];
    uint64_t start = first < table->rows.count ? table->rows.items[first].address : 0;
    if (start > 1 && ranges_add(&table->sequences, start, end, number))
        VEC_PUSH(&table->starts, table->rows.count);
    else
        table->rows.count = first;
}

static void run_extended(struct line_program *program, struct line_table *table)
{
    struct byte_reader operands = bytes_take(&program->code, bytes_leb(&program->code, false));
    uint64_t opcode = bytes_number(&operands, 1);
    if (opcode == DW_LNE_set_address && operands.end - operands.at <= 8) {
        program->row.address = bytes_number(&operands, operands.end - operands.at);
    } else if (opcode == DW_LNE_end_sequence) {
        end_sequence(table, program->row.address);
        program->row = first_row;
    }
}

static void run_standard(struct line_program *program, struct line_table *table, uint64_t opcode)
{
    struct byte_reader *code = &program->code;
    struct line_row *row = &program->row;
    switch (opcode) {
    case DW_LNS_copy:
        VEC_PUSH(&table->rows, *row);
        break;
    case DW_LNS_advance_pc:
        row->address += program->instruction_size * bytes_leb(code, false);
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)bytes_leb(code, true);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)bytes_leb(code, false);
        break;
    case DW_LNS_const_add_pc:
        row->address +=
            program->instruction_size * ((UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += bytes_number(code, 2);
        break;
    default:
        for (int left = program->operand_counts[opcode - 1]; left > 0; left--)
            bytes_leb(code, false);
    }
}

void line_table_read(struct line_table *table, const uint8_t *bytes, size_t size)
{
    struct line_program program;
    if (!read_header(&program, (struct byte_reader){bytes, bytes + size, false}))
        return;
    VEC_PUSH(&table->starts, 0);
    while (program.code.at < program.code.end) {
        uint64_t opcode = bytes_number(&program.code, 1);
        if (opcode >= program.opcode_base) {
            uint64_t advance = opcode - program.opcode_base;
            program.row.address += program.instruction_size * (advance / program.line_range);
            program.row.line += (uint32_t)(program.line_base + (int)(advance % program.line_range));
            VEC_PUSH(&table->rows, program.row);
        } else if (opcode == 0) {
            run_extended(&program, table);
        } else {
            run_standard(&program, table, opcode);
        }
    }
    ranges_seal(&table->sequences);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    const struct address_range *sequence = ranges_find(&table->sequences, address, NULL);
    if (sequence == NULL)
        return NULL;
    size_t low = table->starts.items[sequence->value];
    size_t high = table->starts.items[sequence->value + 1];
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (table->rows.items[middle].address <= address)
            low = middle;
        else
            high = middle;
    }
    return &table->rows.items[low];
}

size_t line_table_bytes(const struct line_table *table)
{
    return table->rows.capacity * sizeof(struct line_row) +
           table->starts.capacity * sizeof(size_t) + ranges_bytes(&table->sequences);
}

void line_table_free(struct line_table *table)
{
    VEC_FREE(&table->rows);
    VEC_FREE(&table->starts);
    ranges_free(&table->sequences);
}
