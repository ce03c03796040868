#include "cli/report_request.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "cli/convert_timed.h"
#include "cli/output.h"
#include "cli/report_context.h"
#include "report/paths.h"

/* The first pattern of a format also gives the ending of the files that we name. */
static const struct file_type {
    const char *format, *pattern;
    bool is_binary;
} file_types[] = {
    {"firefox", "*.firefox.json", true},
    {"firefox", "*.firefox.json.gz", true},
    {"speedscope", "*.speedscope.json", true},
    {"speedscope", "*.speedscope.json.gz", true},
    {"speedscope", "*.speedscope", true},
    {"proto", "*.pb.gz", true},
    {"proto", "*.pb", true},
    {"proto", "*.pprof", true},
    {"proto", "*.prof", true},
    {"proto", "*.gz", true},
    {"folded", "*.folded", false},
    {"folded", "*.collapsed", false},
    {"callgrind", "*.callgrind", false},
    {"callgrind", "*callgrind*", false},
    {"callgrind", "*.grind", false},
    {"folded", "*.txt", false},
    {"dot", "*.dot", false},
    {"dot", "*.gv", false},
    {"svg", "*.svg", true},
    {"html", "*.html", true},
    {"html", "*.htm", true},
    {"png", "*.png", true},
    {"pdf", "*.pdf", true},
    {"gif", "*.gif", true},
    {"ps", "*.ps", true},
    {"json", "*.json", false},
};

static bool has_format(const struct report_type *type, const char *format)
{
    const char *const *each = type->formats;
    while (*each != NULL && strcmp(*each, format) != 0)
        each++;
    return *each != NULL;
}

/* NULL if the name has an ending that says nothing. */
static const char *guess_format(const struct report_request *request)
{
    const char *name = output_is_stdout(request->output) ? "" : path_base(request->output);
    for (size_t i = 0; i < COUNT_OF(file_types); i++)
        if (fnmatch(file_types[i].pattern, name, FNM_CASEFOLD) == 0 &&
            has_format(request->type, file_types[i].format))
            return file_types[i].format;
    return has_format(request->type, "text") || strchr(name, '.') == NULL
               ? request->type->formats[0]
               : NULL;
}

static bool settle_format(struct report_request *request, struct error *err)
{
    const char *format = request->format ? request->format : guess_format(request);
    if (format != NULL && has_format(request->type, format)) {
        request->format = format;
        return true;
    }
    struct buffer all = {0};
    for (const char *const *each = request->type->formats; *each != NULL; each++)
        buffer_printf(&all, "%s%s", all.size > 0 ? ", " : "", *each);
    if (format != NULL)
        error_set(err, "%s has no format '%s'; choose from %s", request->type->name, format,
                  all.data);
    else
        error_set(err, "cannot tell a format from the name %s; give --format, one of %s",
                  request->output, all.data);
    buffer_free(&all);
    return false;
}

bool report_request_check(struct report_request *request, const struct reading *reading,
                          const struct arguments *args, struct error *err)
{
    /* Only a conversion can stand in for its input, and none for a history. */
    bool may_replace = request->type == &convert_report &&
                       (output_is_stdout(request->output) || !history_is_file(request->output));
    if (!may_replace && !reading_spares(reading, args, request->output, err))
        return false;
    if (request->type == &list_report)
        request->view.granularity = GRANULARITY_LINES;
    if (request->type == &disasm_report)
        request->view.granularity = GRANULARITY_FUNCTIONS;
    request->binary = args->count > 1 ? args->operands[0] : NULL;
    request->source = args->count > 0 ? args->operands[args->count - 1] : NULL;
    request->reading = reading;
    if (request->type->takes_pattern) {
        struct pattern *pattern = pattern_compile(request->pattern, err);
        if (pattern == NULL)
            return false;
        pattern_destroy(pattern);
    }
    return settle_format(request, err) && view_options_check(&request->view, err);
}

/* A new file's name, which the caller frees, if stdout is no place for the report; else NULL. */
static char *divert_from_screen(const struct report_request *request)
{
    const struct file_type *type = file_types;
    while (type < file_types + COUNT_OF(file_types) && strcmp(type->format, request->format) != 0)
        type++;
    if (request->output != NULL || type == file_types + COUNT_OF(file_types) || !type->is_binary ||
        !(request->interactive || isatty(STDOUT_FILENO)))
        return NULL;
    for (unsigned number = 1;; number++) {
        char *name = xasprintf("profile%03u%s", number, type->pattern + 1);
        if (access(name, F_OK) != 0)
            return name;
        free(name);
    }
}

static bool drain_to_stdout(struct text_output *printed)
{
    return output_flush(&printed->text);
}

/* A pasted name such as "libc.so.6+0x2a0" finds itself, though as a pattern it would not. */
static struct pattern *compile_or_literal(const char *expression)
{
    char *either = xasprintf("%s|\\Q%s\\E", expression, expression);
    struct pattern *pattern = strchr(expression, '\\') ? NULL : pattern_compile(either, NULL);
    free(either);
    return pattern ? pattern : pattern_compile(expression, NULL);
}

static int deliver(struct report_context *context)
{
    const struct report_request *request = context->request;
    char *diverted = divert_from_screen(request);
    const char *path = diverted ? diverted : request->output;
    context->printed.color = output_wants_color(path);
    context->printed.drain = output_is_stdout(path) ? drain_to_stdout : NULL;
    struct error err;
    int status = STATUS_BAD_INPUT;
    if (request->type->takes_pattern)
        context->pattern = compile_or_literal(request->pattern);
    if (request->type->make(context, &err))
        status = output_finish(&context->printed.text, path);
    else
        say("%s", err.message);
    if (context->pattern != NULL && pattern_gave_up(context->pattern))
        say("warning: matching %s was too much work for some names, which are left out",
            request->pattern);
    if (status == STATUS_OK && !output_is_stdout(path) && (diverted || request->interactive))
        say("wrote %s", path);
    buffer_free(&context->printed.text);
    pattern_destroy(context->pattern);
    free(diverted);
    return status;
}

/* `spent` is the profile again if it may be destroyed, else NULL. */
static int run(const struct report_request *request, const struct profile *profile,
               struct profile *spent)
{
    struct report_context context = {.request = request};
    struct warnings warnings = {0};
    struct error err;
    struct view_options options = request->view;
    /* This format is for reading again, when they can be folded or shown. */
    options.interpreter_frames |= request->format != NULL && strcmp(request->format, "proto") == 0;
    bool opened = spent ? view_adopt(&context.view, spent, &options, &warnings, &err)
                        : view_open(&context.view, profile, &options, &warnings, &err);
    warnings_say(&warnings);
    if (!opened) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    int status = deliver(&context);
    view_close(&context.view);
    return status;
}

int report_request_run(const struct report_request *request, const struct profile *profile)
{
    return run(request, profile, NULL);
}

int report_request_run_command(struct report_request *request, struct reading *reading,
                               const struct arguments *args)
{
    struct error err;
    if (!report_request_check(request, reading, args, &err))
        return arguments_reject(args, "%s", err.message);
    int status;
    struct sample_times times = {0};
    struct profile *profile =
        convert_keeps_times(request->format)
            ? convert_load_timed(reading, args, request->view.sample_index, &times, &status)
            : reading_load_operands(reading, args, &status);
    request->times = times.range.to_ns > 0 ? &times : NULL;
    if (profile != NULL)
        status = reading_check_type(profile, request->view.sample_index);
    if (status == STATUS_OK)
        status = run(request, profile, profile);
    else
        profile_destroy(profile);
    request->times = NULL;
    sample_times_free(&times);
    return status;
}
