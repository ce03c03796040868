/* report_types.c: how each type of report is made from a view. */
#include <string.h>

#include "cli/convert_timed.h"
#include "cli/disasm/assembly.h"
#include "cli/report_context.h"
#include "profile/formats/proto.h"
#include "profile/formats/write.h"
#include "report/print/picture.h"
#include "report/print/print.h"
#include "ui/standalone.h"

#define NEVER_FAILS __attribute__((unused))

const char *const table_formats[] = {"text", "json", NULL};
const char *const graph_formats[] = {"dot", "svg", "png", "pdf", "gif", "ps", NULL};
const char *const flame_formats[] = {"svg", "html", NULL};
const char *const convert_formats[] = {"proto",   "folded",     "callgrind",
                                       "firefox", "speedscope", NULL};
static const char *const text_only[] = {"text", NULL};

static bool wants(const struct report_context *context, const char *format)
{
    return strcmp(context->request->format, format) == 0;
}

static bool fail_no_match(const struct report_context *context, struct error *err)
{
    return error_set(err, "no matches found for regexp: %s", context->request->pattern);
}

static bool make_top(struct report_context *context, NEVER_FAILS struct error *err)
{
    (wants(context, "json") ? print_top_json : print_top)(&context->printed, &context->view);
    return true;
}

static bool make_tree(struct report_context *context, struct error *err)
{
    return (wants(context, "json") ? print_tree_json : print_tree)(
               &context->printed, &context->view, context->pattern) ||
           fail_no_match(context, err);
}

static bool make_traces(struct report_context *context, NEVER_FAILS struct error *err)
{
    (wants(context, "json") ? print_traces_json : print_traces)(&context->printed, &context->view);
    return true;
}

static bool make_tags(struct report_context *context, NEVER_FAILS struct error *err)
{
    (wants(context, "json") ? print_tags_json : print_tags)(&context->printed, &context->view);
    if (context->printed.text.size == 0)
        say("no sample has a label");
    return true;
}

static bool make_list(struct report_context *context, struct error *err)
{
    struct listing listing;
    listing_build(&listing, &context->view, context->pattern, SOURCE_ANYWHERE);
    bool found = listing.routines.count > 0;
    bool has_files = false;
    struct warnings warnings = {0};
    VEC_EACH (routine, &listing.routines) {
        has_files |= *routine->file != '\0';
        if (routine->doubt != NULL)
            warnings_add_once(&warnings, "%s: %s", routine->found, routine->doubt);
    }
    warnings_say(&warnings);
    if (found && !has_files)
        say("the profile has no source lines for these functions; build them with -g, or install "
            "their debug symbols, and record again");
    (wants(context, "json") ? print_listing_json : print_listing)(&context->printed, &context->view,
                                                                  &listing);
    listing_free(&listing);
    return found || fail_no_match(context, err);
}

static bool make_disasm(struct report_context *context, struct error *err)
{
    if (!disassemble_load(err))
        return false;
    struct assembly assembly;
    struct warnings warnings = {0};
    struct assembly_request request = {context->pattern, context->request->binary,
                                       context->request->intel_syntax};
    assembly_build(&assembly, &context->view, request, &warnings);
    warnings_say(&warnings);
    bool has_code = assembly.routines.count > 0;
    if (has_code)
        (wants(context, "json") ? assembly_print_json : assembly_print)(&context->printed,
                                                                        &context->view, &assembly);
    else if (assembly.has_match)
        error_set(err, "found no code for the functions that match %s", context->request->pattern);
    else
        fail_no_match(context, err);
    assembly_free(&assembly);
    return has_code;
}

static bool make_graph(struct report_context *context, struct error *err)
{
    if (wants(context, "dot")) {
        picture_dot(&context->printed.text, &context->view);
        return true;
    }
    struct buffer dot = {0};
    picture_dot(&dot, &context->view);
    bool drawn =
        picture_graphviz(&context->printed.text, &dot, context->request->format, NULL, err);
    buffer_free(&dot);
    return drawn;
}

static bool make_flame(struct report_context *context, NEVER_FAILS struct error *err)
{
    const struct report_request *request = context->request;
    const struct reading *reading = request->reading;
    struct standalone_request page = {.source = request->source,
                                      .profile_name = reading->source.profile_name,
                                      .bases = &reading->bases,
                                      .diff_bases = &reading->diff_bases,
                                      .normalize = reading->normalize,
                                      .inverted = request->inverted};
    if (wants(context, "html"))
        standalone_flame_page(&context->printed.text, &context->view, &page);
    else
        picture_flame(&context->printed.text, &context->view, request->inverted);
    return true;
}

static bool make_converted(struct report_context *context, struct error *err)
{
    const struct view *view = &context->view;
    const struct report_request *request = context->request;
    if (convert_keeps_times(request->format))
        return convert_write_timed(view, request->times, request->format, request->output,
                                   &context->printed.text, err);
    const struct profile *profile = view->profile;
    struct profile *edited = NULL;
    /* What a filter removed must not stay behind in the file's tables. */
    if (view->is_edited || view->options.divide_by != 1) {
        profile = edited = profile_compact(profile);
        VEC_EACH (value, &edited->values)
            *value = view_scale(view, *value);
    }
    bool made = true;
    if (wants(context, "proto"))
        proto_encode_gzip(profile, &context->printed.text);
    else if (wants(context, "folded"))
        made = folded_write(profile, view->index, &context->printed.text, err);
    else
        callgrind_write(profile, view->index, &context->printed.text);
    profile_destroy(edited);
    return made;
}

static bool make_raw(struct report_context *context, NEVER_FAILS struct error *err)
{
    print_raw(&context->printed, &context->view);
    return true;
}

static bool make_comments(struct report_context *context, NEVER_FAILS struct error *err)
{
    print_comments(&context->printed, &context->view);
    return true;
}

const struct report_type top_report = {"top", table_formats, false, make_top};
const struct report_type tree_report = {"tree", table_formats, false, make_tree};
const struct report_type peek_report = {"peek", table_formats, true, make_tree};
const struct report_type traces_report = {"traces", table_formats, false, make_traces};
const struct report_type tags_report = {"tags", table_formats, false, make_tags};
const struct report_type list_report = {"list", table_formats, true, make_list};
const struct report_type disasm_report = {"disasm", table_formats, true, make_disasm};
const struct report_type graph_report = {"graph", graph_formats, false, make_graph};
const struct report_type flame_report = {"flame", flame_formats, false, make_flame};
const struct report_type convert_report = {"convert", convert_formats, false, make_converted};
const struct report_type raw_report = {"raw", text_only, false, make_raw};
const struct report_type comments_report = {"comments", text_only, false, make_comments};
