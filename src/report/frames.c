#include "report/frames.h"

#include <inttypes.h>
#include <string.h>

#include "profile/code_start.h"
#include "report/paths.h"

/* What tells two frames apart. No padding: it is hashed as bytes. */
struct frame_key {
    uint64_t address;
    uint32_t function, binary; /* Strings of the profile. */
    uint32_t file;             /* A text of the table. */
    int32_t line, column, start_line;
};

struct frame_table_builder {
    struct frame_table *table;
    const struct profile *profile;
    const struct view_options *options;
    struct intern keys;
    uint32_t *files; /* For each string of the profile, its text as a path, or 0 until needed. */
    uint64_t *code_starts; /* By mapping. */
    struct buffer scratch;
};

static uint32_t keep_scratch(struct frame_table_builder *builder)
{
    struct buffer *scratch = &builder->scratch;
    uint32_t text = intern_add(&builder->table->texts, buffer_text(scratch), scratch->size);
    scratch->size = 0;
    return text;
}

static uint32_t file_text(struct frame_table_builder *builder, uint32_t string)
{
    if (string != 0 && builder->files[string] == 0) {
        const char *path = profile_text(builder->profile, string);
        path_put_clean(&builder->scratch,
                       path_trim(path, builder->options->trim_path, builder->options->source_path));
        builder->files[string] = keep_scratch(builder);
    }
    return builder->files[string];
}

/* In a function named FILE+0xSTART it is the file's own address, as START is. */
static uint64_t shown_address(const struct frame_table_builder *builder, const struct frame *frame,
                              uint32_t mapping)
{
    if (mapping == PROFILE_NO_MAPPING || builder->code_starts[mapping] == CODE_START_UNKNOWN ||
        strstr(frame->function, "+0x") == NULL)
        return frame->address;
    return frame->address - builder->profile->mappings.items[mapping].start +
           builder->code_starts[mapping];
}

static const char *name_of(struct frame_table_builder *builder, const struct frame *frame,
                           uint32_t mapping)
{
    if (frame->address == 0 && frame->line == 0 && *frame->file == '\0' && *frame->function != '\0')
        return frame->function;
    struct buffer *name = &builder->scratch;
    if (frame->address != 0)
        buffer_printf(name, "%016" PRIx64 " ", shown_address(builder, frame, mapping));
    buffer_puts(name, frame->function);
    if (frame->line != 0 || *frame->file != '\0')
        buffer_printf(name, "%s%s", *frame->function != '\0' ? " " : "", frame->file);
    else if (*frame->function == '\0' && *frame->binary != '\0')
        buffer_printf(name, "[%s]", path_base(frame->binary));
    else if (*frame->function == '\0')
        buffer_puts(name, "<unknown>");
    if (frame->line != 0)
        buffer_printf(name, ":%" PRId32, frame->line);
    if (frame->line != 0 && frame->column != 0)
        buffer_printf(name, ":%" PRId32, frame->column);
    return intern_data(&builder->table->texts, keep_scratch(builder));
}

/* Blanks what the granularity leaves out. */
static struct frame_key coarsen(struct frame_key key, const struct view_options *options)
{
    enum granularity granularity = options->granularity;
    if (granularity != GRANULARITY_ADDRESSES)
        key.address = 0;
    if (granularity < GRANULARITY_LINES)
        key.line = key.column = 0;
    if (!options->showcolumns && (granularity != GRANULARITY_ADDRESSES || options->noinlines))
        key.column = 0;
    if (granularity == GRANULARITY_FUNCTIONS)
        key.file = 0;
    if (granularity == GRANULARITY_FILES || granularity == GRANULARITY_WHOLEFILES)
        key.function = 0;
    if (granularity == GRANULARITY_WHOLEFILES)
        key.start_line = 0;
    if (key.function != 0 || (granularity == GRANULARITY_WHOLEFILES && key.file != 0))
        key.binary = key.start_line = 0;
    return key;
}

/* `line` is NULL for a location without lines. */
static void add_frame(struct frame_table_builder *builder, const struct profile_location *location,
                      const struct profile_line *line)
{
    const struct profile *profile = builder->profile;
    struct frame_table *table = builder->table;
    struct frame_key whole = {.address = location->address};
    if (location->mapping != PROFILE_NO_MAPPING)
        whole.binary = profile->mappings.items[location->mapping].file;
    uint32_t recorded_file = 0;
    if (line != NULL) {
        const struct profile_function *function = &profile->functions.items[line->function];
        whole.function = function->name;
        recorded_file = function->file;
        whole.file = file_text(builder, function->file);
        whole.start_line = function->start_line;
        whole.line = line->line;
        whole.column = line->column;
    }
    struct frame_key key = coarsen(whole, builder->options);
    uint32_t index = intern_add(&builder->keys, &key, sizeof key);
    VEC_PUSH(&table->runs, index);
    if (index < table->frames.count)
        return;
    struct frame frame = {
        .function = profile_text(profile, key.function),
        .file = intern_data(&table->texts, key.file),
        .address = key.address,
        .line = key.line,
        .column = key.column,
        .source_file = intern_data(&table->texts, whole.file),
        .binary = profile_text(profile, whole.binary),
        .source_line = whole.line,
        .start_line = whole.start_line,
    };
    frame.filter_text = key.function != 0 ? frame.function
                        : key.file != 0   ? profile_text(profile, recorded_file)
                                          : frame.binary;
    frame.name = name_of(builder, &frame, location->mapping);
    VEC_PUSH(&table->frames, frame);
}

void frame_table_build(struct frame_table *table, const struct profile *profile,
                       const struct view_options *options)
{
    struct frame_table_builder builder = {.table = table, .profile = profile, .options = options};
    builder.files = xcalloc(intern_count(&profile->strings), sizeof *builder.files);
    builder.code_starts = code_start_read_all(profile);
    intern_add_text(&table->texts, "");
    table->starts = xcalloc(profile->locations.count + 1, sizeof *table->starts);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->line_count == 0)
            add_frame(&builder, location, NULL);
        for (size_t line = location->line_count; line-- > 0;)
            add_frame(&builder, location, &profile->lines.items[location->first_line + line]);
        table->starts[i + 1] = table->runs.count;
    }
    intern_free(&builder.keys);
    buffer_free(&builder.scratch);
    free(builder.code_starts);
    free(builder.files);
}

void frame_table_free(struct frame_table *table)
{
    VEC_FREE(&table->frames);
    VEC_FREE(&table->runs);
    free(table->starts);
    intern_free(&table->texts);
    *table = (struct frame_table){0};
}
