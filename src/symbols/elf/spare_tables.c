#include "symbols/elf/spare_tables.h"

#include <dwarf.h>
#include <string.h>

#include "base/intern.h"
#include "symbols/elf/extents.h"
#include "symbols/elf/inflate.h"

enum {
    NEAR = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
    INDEX_ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4,
    INDEX_HEADER_SIZE = 12,
    LARGEST_SPAN = 1 << 30, /* Of the code and of the tables, so that distances fit 32 bits. */
    LARGEST_PADDING = 64,
};

struct index_entry {
    uint32_t start; /* From the origin. */
    uint32_t entry; /* Its place in `frames`. */
};

struct table_writer {
    uint64_t origin, end; /* Of the code. */
    uint64_t dropped_end; /* Of the previous function, if the linker dropped it; else 0. */
    struct buffer frames, scratch;
    struct intern commons; /* Ids index `common_places`. */
    VEC(uint32_t) common_places;
    VEC(struct index_entry) functions;
};

static void put_word(struct buffer *out, uint32_t word)
{
    buffer_put(out, &word, sizeof word);
}

/* A value that fits in 63 bits is spelt so that it can be read as signed or as unsigned. */
static void put_leb(struct buffer *out, int64_t value)
{
    for (; value < -64 || value >= 64; value >>= 7)
        buffer_putc(out, (char)(value | 0x80));
    buffer_putc(out, (char)(value & 0x7f));
}

/* The place of an equal CIE, which is written if it is new. */
static uint32_t put_common(struct table_writer *writer, const Dwarf_CIE *cie)
{
    struct buffer *body = &writer->scratch;
    const char *letters = strchr(cie->augmentation, 'S') != NULL ? "zRS" : "zR";
    body->size = 0;
    put_word(body, 0);
    buffer_putc(body, 1); /* The version. */
    buffer_put(body, letters, strlen(letters) + 1);
    put_leb(body, (int64_t)cie->code_alignment_factor);
    put_leb(body, cie->data_alignment_factor);
    buffer_put(body, (uint8_t[]){cie->return_address_register, 1, NEAR}, 3);
    buffer_put(body, cie->initial_instructions,
               cie->initial_instructions_end - cie->initial_instructions);
    uint32_t id = intern_add(&writer->commons, body->data, body->size);
    if (id == writer->common_places.count) {
        VEC_PUSH(&writer->common_places, writer->frames.size);
        put_word(&writer->frames, body->size);
        buffer_put(&writer->frames, body->data, body->size);
    }
    return writer->common_places.items[id];
}

static void put_function(void *context, const struct extent *extent)
{
    enum { LONGEST_COMMON = 256 };
    struct table_writer *writer = context;
    const Dwarf_CIE *cie = extent->common;
    /* A dropped section is left at 0. gold keeps its later functions at their offsets from 0. */
    bool is_dropped = extent->start <= 1 || (writer->dropped_end != 0 &&
                                             extent->start - writer->dropped_end < LARGEST_PADDING);
    writer->dropped_end = is_dropped ? extent->start + extent->size : 0;
    if (is_dropped || extent->start < writer->origin || extent->start >= writer->end ||
        extent->size == 0 || extent->size > writer->end - extent->start ||
        writer->frames.size > LARGEST_SPAN / 4 ||
        (size_t)(cie->initial_instructions_end - cie->initial_instructions) > LONGEST_COMMON)
        return;

    uint32_t common = put_common(writer, cie);
    struct buffer *out = &writer->frames;
    size_t size = extent->instructions.end - extent->instructions.at;
    VEC_PUSH(&writer->functions, {extent->start - writer->origin, out->size});
    put_word(out, 3 * sizeof(uint32_t) + 1 + size);
    put_word(out, out->size - common);
    put_word(out, 0); /* Its address, once the size of the index is known. */
    put_word(out, extent->size);
    buffer_putc(out, 0);
    buffer_put(out, extent->instructions.at, size);
}

static bool has_index(const struct elf_file *file)
{
    GElf_Phdr index;
    return elf_next_segment(file, PT_GNU_EH_FRAME, &(size_t){0}, &index) &&
           index.p_filesz >= INDEX_HEADER_SIZE && index.p_offset < file->size - 4 &&
           file->image[index.p_offset + 3] == INDEX_ENCODING;
}

static bool put_debug_frames(struct table_writer *writer, const struct elf_file *file)
{
    struct elf_section section;
    struct buffer plain = {0};
    bool is_read = file != NULL &&
                   (elf_section_named(file, ".debug_frame", &section) ||
                    elf_section_named(file, ".zdebug_frame", &section)) &&
                   inflate_section(&section, &plain);
    if (is_read) {
        section.bytes = (const unsigned char *)plain.data;
        section.header.sh_size = plain.size;
        extents_visit(file, &section, false, put_function, writer);
    }
    buffer_free(&plain);
    return is_read;
}

static bool find_code(struct table_writer *writer, const struct elf_file *file)
{
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);) {
        if (!(segment.p_flags & PF_X))
            continue;
        if (writer->end == 0)
            writer->origin = segment.p_vaddr;
        writer->end = segment.p_vaddr + segment.p_memsz;
    }
    return writer->end - writer->origin < LARGEST_SPAN;
}

static int compare_functions(const void *a, const void *b)
{
    return COMPARE(((const struct index_entry *)a)->start, ((const struct index_entry *)b)->start);
}

static void put_index_and_frames(struct table_writer *writer, struct spare_tables *tables)
{
    struct buffer *out = &tables->bytes;
    uint32_t size = INDEX_HEADER_SIZE + writer->functions.count * sizeof(struct index_entry);
    buffer_put(out, (uint8_t[]){1, NEAR, DW_EH_PE_udata4, INDEX_ENCODING}, 4);
    put_word(out, size - out->size);
    put_word(out, writer->functions.count);
    VEC_SORT(&writer->functions, compare_functions);
    VEC_EACH (function, &writer->functions) {
        put_word(out, function->start);
        put_word(out, size + function->entry);
        uint32_t field = function->entry + 2 * sizeof(uint32_t);
        uint32_t distance = function->start - (size + field);
        memcpy(writer->frames.data + field, &distance, sizeof distance);
    }
    buffer_put(out, writer->frames.data, writer->frames.size);
    tables->origin = writer->origin;
}

bool spare_tables_read(const struct elf_file *file, const struct elf_file *debug_file,
                       struct spare_tables *tables)
{
    struct table_writer writer = {0};
    struct elf_section section;
    *tables = (struct spare_tables){0};
    if (gelf_getclass(file->elf) != ELFCLASS64 || !find_code(&writer, file))
        return false;
    if (!has_index(file) && elf_section_named(file, ".eh_frame", &section))
        extents_visit(file, &section, true, put_function, &writer);
    if (!put_debug_frames(&writer, file))
        put_debug_frames(&writer, debug_file);
    if (writer.functions.count > 0)
        put_index_and_frames(&writer, tables);
    buffer_free(&writer.frames);
    buffer_free(&writer.scratch);
    intern_free(&writer.commons);
    VEC_FREE(&writer.common_places);
    VEC_FREE(&writer.functions);
    return tables->bytes.size > 0;
}
