/* Code is cut into pieces wherever execution does not run on. Pieces that a branch connects are one
 * function, unless another's entry lies between them. */
#include "symbols/elf/inferred_functions.h"

#include <sys/param.h>

#include "arch/disassembly.h"

/* Hand-written functions share distant parts. A long function has shorter branches too. */
enum { FARTHEST_JOIN = 8192 };

struct piece {
    uint64_t start;
    bool follows_call; /* With no padding between, so it is an entry only if that never returns. */
    bool is_entry;
    bool is_target;   /* Of a branch or a jump. */
    bool has_switch;  /* Or some other jump through a pointer. */
    uint32_t entries; /* Up to and with this piece. */
    int32_t joins;    /* The branches across its start, less those across the previous one. */
};

struct code_link {
    uint64_t from, to;
    enum arch_flow flow;
};

struct code_sweep {
    const struct arch_instruction_set *set;
    VEC(struct piece) pieces;
    VEC(struct code_link) transfers;
};

static void cut_pieces(struct code_sweep *sweep, const uint8_t *code, uint64_t start, uint64_t end,
                       const struct ranges *symbols)
{
    size_t next_symbol = start > 0 ? ranges_count_starting_by(symbols, start - 1) : 0;
    enum arch_flow last = FLOW_END;
    bool is_padded = false;
    for (uint64_t at = start; at < end;) {
        bool has_symbol = false;
        for (; next_symbol < symbols->sorted.count && symbols->sorted.items[next_symbol].low <= at;
             next_symbol++)
            has_symbol = true;
        bool runs_on = last != FLOW_END && last != FLOW_JUMP;
        struct arch_instruction instruction = sweep->set->decode(code + (at - start), end - at);
        /* Linkers fill with zeros, of any number. */
        if (!runs_on && code[at - start] == 0 && sweep->set->unit == 1)
            instruction = (struct arch_instruction){.size = 1, .flow = FLOW_PADDING};
        if (instruction.flow != FLOW_PADDING || has_symbol) {
            if (!runs_on || last == FLOW_CALL || has_symbol)
                VEC_PUSH(&sweep->pieces, {.start = at,
                                          .follows_call = last == FLOW_CALL && !is_padded,
                                          .is_entry = has_symbol});
            last = instruction.flow;
        }
        is_padded = instruction.flow == FLOW_PADDING;
        uint64_t next = at + instruction.size, to = next + (uint64_t)instruction.distance;
        if (instruction.flow == FLOW_JUMP && instruction.distance == 0)
            sweep->pieces.items[sweep->pieces.count - 1].has_switch = true;
        if (instruction.distance != 0 && to >= start && to < end)
            VEC_PUSH(&sweep->transfers, {at, to, instruction.flow});
        at = next;
    }
}

/* The first piece stands for the padding before it too. */
static struct piece *piece_at(const struct code_sweep *sweep, uint64_t address)
{
    size_t low = 0;
    for (size_t high = sweep->pieces.count; low + 1 < high;) {
        size_t middle = low + (high - low) / 2;
        if (sweep->pieces.items[middle].start <= address)
            low = middle;
        else
            high = middle;
    }
    return &sweep->pieces.items[low];
}

static void find_entries(struct code_sweep *sweep)
{
    VEC_EACH (transfer, &sweep->transfers) {
        struct piece *target = piece_at(sweep, transfer->to);
        if (target->start == transfer->to)
            *(transfer->flow == FLOW_CALL ? &target->is_entry : &target->is_target) = true;
    }
    uint32_t entries = 0;
    bool may_be_case = false;
    VEC_EACH (piece, &sweep->pieces) {
        /* Only a pointer can lead to it. */
        piece->is_entry |= !piece->follows_call && !piece->is_target && !may_be_case &&
                           piece->start % sweep->set->function_alignment == 0;
        may_be_case = piece->has_switch || (may_be_case && !piece->is_entry);
        piece->entries = entries += piece->is_entry;
    }
}

static void join_pieces(struct code_sweep *sweep)
{
    VEC_EACH (transfer, &sweep->transfers) {
        struct piece *source = piece_at(sweep, transfer->from);
        struct piece *target = piece_at(sweep, transfer->to);
        bool may_be_tail_call = transfer->flow == FLOW_JUMP && target->start == transfer->to;
        if (transfer->flow == FLOW_CALL || may_be_tail_call || source == target ||
            source->entries != target->entries)
            continue;
        struct piece *first = MIN(source, target), *last = MAX(source, target);
        if (last->start - first[1].start > FARTHEST_JOIN)
            continue;
        first[1].joins++;
        if (last + 1 < sweep->pieces.items + sweep->pieces.count)
            last[1].joins--;
    }
}

static void add_functions(const struct code_sweep *sweep, uint64_t end, struct ranges *functions)
{
    uint64_t start = end;
    int32_t joins = 0;
    bool is_past_return = false; /* Where compilers put the calls that never return. */
    VEC_EACH (piece, &sweep->pieces) {
        joins += piece->joins;
        bool may_be_entry = !piece->follows_call ||
                            (is_past_return && piece->start % sweep->set->function_alignment == 0);
        if (piece->is_entry || (joins == 0 && may_be_entry)) {
            ranges_add(functions, start, piece->start, 0);
            start = piece->start;
            is_past_return = false;
        } else {
            is_past_return |= !piece->follows_call;
        }
    }
    ranges_add(functions, start, end, 0);
}

static void read_gap(const struct arch_instruction_set *set, const uint8_t *code, uint64_t start,
                     uint64_t end, const struct ranges *symbols, struct ranges *functions)
{
    struct code_sweep sweep = {.set = set};
    cut_pieces(&sweep, code, start, end, symbols);
    find_entries(&sweep);
    join_pieces(&sweep);
    add_functions(&sweep, end, functions);
    VEC_FREE(&sweep.pieces);
    VEC_FREE(&sweep.transfers);
}

static void read_segment(const struct arch_instruction_set *set, const uint8_t *code,
                         uint64_t start, uint64_t end, const struct ranges *extents,
                         const struct ranges *symbols, struct ranges *functions)
{
    size_t next = ranges_count_starting_by(extents, start);
    for (uint64_t at = start; at < end; next++) {
        at = next > 0 ? MAX(at, extents->sorted.items[next - 1].reach) : at;
        uint64_t gap_end = next < extents->sorted.count ? extents->sorted.items[next].low : end;
        gap_end = MIN(gap_end, end);
        /* Shorter gaps are padding, and reading them would bring in the whole file. */
        if (at < gap_end && gap_end - at >= set->function_alignment)
            read_gap(set, code + (at - start), at, gap_end, symbols, functions);
        at = MAX(at, gap_end);
    }
}

void inferred_functions_read(const struct elf_file *file, const struct ranges *extents,
                             const struct ranges *symbols, struct ranges *functions)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    const struct arch_instruction_set *set =
        gelf_getehdr(file->elf, &header) != NULL ? arch_instruction_set(header.e_machine) : NULL;
    size_t unread = file->size; /* Bounds the work if segments overlap. */
    for (size_t cursor = 0; set != NULL && elf_next_segment(file, PT_LOAD, &cursor, &segment);) {
        if (!(segment.p_flags & PF_X) || segment.p_filesz > unread ||
            segment.p_offset > file->size - segment.p_filesz)
            continue;
        unread -= segment.p_filesz;
        read_segment(set, (const uint8_t *)file->image + segment.p_offset, segment.p_vaddr,
                     segment.p_vaddr + segment.p_filesz, extents, symbols, functions);
    }
    ranges_seal(functions);
}
