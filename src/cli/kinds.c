/* kinds.c: how each kind of report is made from a view. */
#include <string.h>

#include "cli/making.h"
#include "net/web/standalone.h"
#include "profile/formats/proto.h"
#include "profile/formats/write.h"
#include "report/print/picture.h"
#include "report/print/print.h"

#define NEVER_FAILS __attribute__((unused))

const char *const table_formats[] = {"text", "json", NULL};
const char *const graph_formats[] = {"dot", "svg", "png", "pdf", "gif", "ps", NULL};
const char *const flame_formats[] = {"svg", "html", NULL};
const char *const convert_formats[] = {"proto", "folded", "callgrind", NULL};
static const char *const text_only[] = {"text", NULL};

static bool wants(const struct making *making, const char *format)
{
    return strcmp(making->job->format, format) == 0;
}

static bool fail_no_match(const struct making *making, struct error *err)
{
    return error_set(err, "no matches found for regexp: %s", making->job->pattern);
}

static bool make_top(struct making *making, NEVER_FAILS struct error *err)
{
    (wants(making, "json") ? print_top_json : print_top)(&making->page, &making->view);
    return true;
}

static bool make_tree(struct making *making, struct error *err)
{
    return (wants(making, "json") ? print_tree_json : print_tree)(&making->page, &making->view,
                                                                  making->pattern) ||
           fail_no_match(making, err);
}

static bool make_traces(struct making *making, NEVER_FAILS struct error *err)
{
    (wants(making, "json") ? print_traces_json : print_traces)(&making->page, &making->view);
    return true;
}

static bool make_tags(struct making *making, NEVER_FAILS struct error *err)
{
    (wants(making, "json") ? print_tags_json : print_tags)(&making->page, &making->view);
    if (making->page.text.size == 0)
        say("no sample has a label");
    return true;
}

static bool make_list(struct making *making, struct error *err)
{
    struct listing listing;
    listing_build(&listing, &making->view, making->pattern, SOURCE_ANYWHERE);
    bool found = listing.routines.count > 0;
    bool has_files = false;
    VEC_EACH (routine, &listing.routines)
        has_files |= *routine->file != '\0';
    if (found && !has_files)
        say("the profile has no source lines for these functions; build them with -g, or install "
            "their debug symbols, and record again");
    (wants(making, "json") ? print_listing_json : print_listing)(&making->page, &making->view,
                                                                 &listing);
    listing_free(&listing);
    return found || fail_no_match(making, err);
}

static bool make_graph(struct making *making, struct error *err)
{
    if (wants(making, "dot")) {
        picture_dot(&making->page.text, &making->view);
        return true;
    }
    struct buffer dot = {0};
    picture_dot(&dot, &making->view);
    bool drawn = picture_graphviz(&making->page.text, &dot, making->job->format, NULL, err);
    buffer_free(&dot);
    return drawn;
}

static bool make_flame(struct making *making, NEVER_FAILS struct error *err)
{
    (wants(making, "html") ? web_flame_page : picture_flame)(&making->page.text, &making->view,
                                                             making->job->inverted);
    return true;
}

static bool make_converted(struct making *making, struct error *err)
{
    const struct view *view = &making->view;
    const struct profile *profile = view->profile;
    struct profile *edited = NULL;
    /* What a filter removed must not stay behind in the file's tables. */
    if (view->is_edited || view->options.divide_by != 1) {
        profile = edited = profile_compact(profile);
        VEC_EACH (value, &edited->values)
            *value = view_scale(view, *value);
    }
    bool made = true;
    if (wants(making, "proto"))
        proto_encode_gzip(profile, &making->page.text);
    else if (wants(making, "folded"))
        made = folded_write(profile, view->index, &making->page.text, err);
    else
        callgrind_write(profile, view->index, &making->page.text);
    profile_destroy(edited);
    return made;
}

static bool make_raw(struct making *making, NEVER_FAILS struct error *err)
{
    print_raw(&making->page, &making->view);
    return true;
}

static bool make_comments(struct making *making, NEVER_FAILS struct error *err)
{
    print_comments(&making->page, &making->view);
    return true;
}

const struct report_kind top_report = {"top", table_formats, false, make_top};
const struct report_kind tree_report = {"tree", table_formats, false, make_tree};
const struct report_kind peek_report = {"peek", table_formats, true, make_tree};
const struct report_kind traces_report = {"traces", table_formats, false, make_traces};
const struct report_kind tags_report = {"tags", table_formats, false, make_tags};
const struct report_kind list_report = {"list", table_formats, true, make_list};
const struct report_kind graph_report = {"graph", graph_formats, false, make_graph};
const struct report_kind flame_report = {"flame", flame_formats, false, make_flame};
const struct report_kind convert_report = {"convert", convert_formats, false, make_converted};
const struct report_kind raw_report = {"raw", text_only, false, make_raw};
const struct report_kind comments_report = {"comments", text_only, false, make_comments};
