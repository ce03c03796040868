/* Annotated machine code, as text and as JSON. */
#include <inttypes.h>
#include <string.h>

#include "cli/disasm/assembly.h"
#include "report/paths.h"

enum { TEXT_COLUMNS = 40 };

static struct short_text value_or_dot(const struct view *view, int64_t value)
{
    return value != 0 ? view_label(view, value, NULL) : (struct short_text){"."};
}

static bool is_same_place(const struct symbol_frame *a, const struct symbol_frame *b)
{
    return a->line == b->line && strcmp(a->name, b->name) == 0 && strcmp(a->file, b->file) == 0;
}

/* The source's place is shown where it changes, and beside each cost. */
static void put_instruction(struct text_output *output, const struct view *view,
                            const struct assembly_routine *routine,
                            const struct instruction *instruction)
{
    const struct symbol_frame *place = instruction->source.frames;
    bool is_new = instruction == routine->instructions.items ||
                  !is_same_place(place, instruction[-1].source.frames);
    struct buffer line = {0};
    buffer_puts(&line, instruction->text);
    if (instruction->target != NULL)
        buffer_printf(&line, " <%s>", instruction->target);
    if (*place->file != '\0' && (is_new || instruction->cum != 0))
        buffer_printf(&line, "%*s;%s %s:%" PRId32,
                      line.size < TEXT_COLUMNS ? TEXT_COLUMNS - (int)line.size : 1, "", place->name,
                      path_base(place->file), place->line);
    text_output_style(output, text_output_heat(instruction->cum, routine->cum));
    buffer_printf(&output->text, "%10s %10s %10" PRIx64 ": ",
                  value_or_dot(view, instruction->flat).text,
                  value_or_dot(view, instruction->cum).text, instruction->address);
    text_put_printable(&output->text, buffer_text(&line));
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
    buffer_free(&line);
}

void assembly_print(struct text_output *output, const struct view *view,
                    const struct assembly *assembly)
{
    text_output_line(output, "Total: %s", view_label(view, view->total, NULL).text);
    VEC_EACH (routine, &assembly->routines) {
        text_output_style(output, STYLE_HEADING);
        text_output_line(output, "ROUTINE ======================== %s", routine->function);
        text_output_style(output, STYLE_PLAIN);
        text_output_line(output, "%10s %10s (flat, cum) %s of Total",
                         view_label(view, routine->flat, NULL).text,
                         view_label(view, routine->cum, NULL).text,
                         text_output_percent(routine->cum, view->total).text);
        VEC_EACH (instruction, &routine->instructions)
            put_instruction(output, view, routine, instruction);
        if (!text_output_continue(output))
            return;
    }
}

static void put_json_instruction(struct json *json, const struct view *view,
                                 const struct instruction *instruction)
{
    json_begin_object(json, NULL);
    json_int(json, "address", (int64_t)instruction->address);
    json_string(json, "text", instruction->text);
    json_string(json, "target", instruction->target);
    json_string(json, "function", instruction->source.frames->name);
    json_string(json, "file", instruction->source.frames->file);
    json_int(json, "line", instruction->source.frames->line);
    json_int(json, "flat", view_scale(view, instruction->flat));
    json_int(json, "cum", view_scale(view, instruction->cum));
    json_end_object(json);
}

void assembly_print_json(struct text_output *output, const struct view *view,
                         const struct assembly *assembly)
{
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "rows");
    VEC_EACH (routine, &assembly->routines) {
        json_begin_object(&json, NULL);
        json_string(&json, "name", routine->function);
        json_string(&json, "binary", routine->binary);
        json_int(&json, "flat", view_scale(view, routine->flat));
        json_int(&json, "cum", view_scale(view, routine->cum));
        json_begin_array(&json, "instructions");
        VEC_EACH (instruction, &routine->instructions)
            put_json_instruction(&json, view, instruction);
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
}
