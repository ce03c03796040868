#include "ui/selection.h"

#include <string.h>

#include "base/text.h"
#include "profile/merge.h"
#include "profile/metadata.h"
#include "profile/sample_type.h"
#include "report/findings/findings.h"
#include "ui/ranges.h"
#include "ui/trace_choice.h"

static bool is_view_option(const char *name)
{
    /* Tables are sorted anew for each request. */
    return strcmp(name, "sort") != 0 && (option_find(&view_display_group, name) != NULL ||
                                         option_find(&view_filter_group, name) != NULL);
}

static bool chooses_part_of_trace(const char *name)
{
    return text_is_one_of(
        name, (const char *[]){"from", "to", "group", "thread", "depth", "threads", NULL});
}

static bool chooses_samples(const char *name)
{
    return text_is_one_of(name, (const char *[]){"profile", "base", "diff_base", "normalize",
                                                 "range", "base_range", "part", "by", NULL}) ||
           chooses_part_of_trace(name) || is_view_option(name);
}

static char *key_of(const struct http_request *request, bool by_line)
{
    struct buffer key = {0};
    buffer_puts(&key, by_line ? "lines" : "");
    VEC_EACH (parameter, &request->parameters) {
        bool is_split_end =
            strcmp(parameter->name, "inverted") == 0 && http_parameter(request, "by") != NULL;
        if (chooses_samples(parameter->name) || is_split_end) {
            buffer_printf(&key, "&%s=", parameter->name);
            http_put_encoded(&key, parameter->value);
        }
    }
    return buffer_text(&key);
}

static bool read_options(const struct api_call *call, struct sample_selection *selection,
                         struct view_options *options, struct error *err)
{
    *options = view_options_default();
    options->source_path = call->viewer->source_path;
    options->trim_path = call->viewer->trim_path;
    VEC_EACH (parameter, &call->request->parameters) {
        if (!is_view_option(parameter->name) || *parameter->value == '\0')
            continue;
        const char *value =
            arena_copy(&selection->texts, parameter->value, strlen(parameter->value));
        if (!view_options_set(options, parameter->name, value, err))
            return false;
    }
    return true;
}

/* A loaded profile, or one made from a loaded trace or from the history. */
struct compared_profile {
    const struct profile *profile;
    struct profile *owned;
    bool is_from_trace, is_range;
};

static bool load_side(const struct api_call *call, const char *id, struct compared_profile *side,
                      struct warnings *warnings, struct error *err)
{
    struct loaded_profile *loaded = loaded_profiles_find(&call->viewer->profiles, id, err);
    if (loaded == NULL)
        return false;
    loaded_profiles_use(&call->viewer->profiles, loaded);
    side->is_from_trace = loaded->trace != NULL;
    if (side->is_from_trace)
        side->profile = side->owned = trace_choice_profile(call, loaded, err);
    else
        side->profile = loaded_read(loaded, err);
    VEC_EACH (line, &loaded->warnings.lines)
        warnings_add(warnings, "%s", *line);
    return side->profile != NULL;
}

/* The chosen profile, for the range in that parameter. */
static bool load_range(const struct api_call *call, const char *parameter,
                       struct compared_profile *side, struct warnings *warnings, struct error *err)
{
    const char *id = call_text(call, "profile");
    char *name = id != NULL ? xstrndup(id, strcspn(id, "@")) : xstrdup("cpu");
    bool is_ranged = ranges_apply(call, name, warnings);
    if (is_ranged)
        side->profile = side->owned =
            ranges_profile(call, name, call_text(call, parameter), warnings, err);
    side->is_range = is_ranged;
    free(name);
    return is_ranged ? side->profile != NULL : load_side(call, id, side, warnings, err);
}

/* Sonde's own profiles say in whole sentences what changes the meaning of their numbers, as the
 * commands' headings do. */
static void add_comments(const struct profile *profile, struct warnings *warnings)
{
    struct metadata metadata = {0};
    bool is_own = metadata_read(&metadata, profile);
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        bool is_said = false;
        VEC_EACH (line, &warnings->lines)
            is_said |= strstr(*line, text) != NULL;
        if (is_own && !is_said && *text != '#' && *text != '\0' && text[strlen(text) - 1] == '.')
            warnings_add(warnings, "%s", text);
    }
    metadata_free(&metadata);
}

/* Replaces `side` with its difference from the base that the call names, if any. */
static bool subtract_base(const struct api_call *call, struct sample_selection *selection,
                          struct compared_profile *side, const char *sample_index,
                          struct error *err)
{
    const char *labelled = call_text(call, "diff_base");
    const char *id = labelled ? labelled : call_text(call, "base");
    struct compared_profile base = {0};
    bool is_range = side->is_range && call_text(call, "base_range") != NULL;
    if (id == NULL && !is_range)
        return true;
    struct warnings warnings = {0};
    bool is_loaded = is_range ? load_range(call, "base_range", &base, &warnings, err)
                              : load_side(call, id, &base, &warnings, err);
    if (is_loaded)
        add_comments(base.profile, &warnings);
    warnings_move(&selection->warnings, &warnings, "The base");
    warnings_free(&warnings);
    if (!is_loaded)
        return false;
    struct diff_request request = {
        .kind = labelled || is_range ? SUBTRACT_LABELLED : SUBTRACT_PLAIN,
        .normalize = call_flag(call, "normalize"),
        .sample_index = sample_index,
    };
    struct profile *difference =
        diff_subtract(side->profile, base.profile, &request, &selection->sampling, err);
    selection->has_sampling = true;
    profile_destroy(base.owned);
    profile_destroy(side->owned);
    side->profile = side->owned = difference;
    return difference != NULL;
}

/* Narrows `side` to the samples of one finding, one part of resident memory or one verdict on
 * leaks. */
static bool keep_part(const char *part, struct compared_profile *side, struct error *err)
{
    if (part != NULL && side->owned == NULL)
        side->profile = side->owned = profile_copy(side->profile);
    if (part != NULL && (text_starts_with(part, "part=") || text_starts_with(part, "verdict=")))
        return profile_filter(side->owned, &(struct profile_filters){.tagfocus = part}, NULL, err);
    return part == NULL || findings_keep_part(side->owned, part, err);
}

/* Makes a label the flame graph's first row. Unlike -tagroot this follows the filters, so it
 * changes no sum. */
static void split_by_label(struct sample_selection *selection, const char *key, bool at_leaves)
{
    struct view *view = &selection->view;
    if (view->owned == NULL)
        view->profile = view->owned = profile_copy(view->profile);
    struct profile_filters split = {.unit = view->options.filters.unit};
    *(at_leaves ? &split.tagleaf : &split.tagroot) = key;
    profile_filter(view->owned, &split, NULL, NULL);
    frame_table_free(&view->table);
    frame_table_build(&view->table, view->profile, &view->options);
    /* A frame is known for a label's by these options. */
    const char *roots = view->options.filters.tagroot;
    char *keys = xasprintf("%s,%s", key, roots != NULL ? roots : "");
    view->options.filters.tagroot = arena_copy(&selection->texts, keys, strlen(keys));
    free(keys);
    selection->is_split = true;
}

static bool open_view(const struct api_call *call, struct sample_selection *selection, bool by_line,
                      struct error *err)
{
    struct view_options options;
    struct compared_profile side = {0};
    if (!read_options(call, selection, &options, err) ||
        !load_range(call, "range", &side, &selection->warnings, err))
        return false;
    add_comments(side.profile, &selection->warnings);
    if (side.is_from_trace)
        options.sample_index = NULL;
    VEC_EACH (parameter, &call->request->parameters)
        if (!side.is_from_trace && chooses_part_of_trace(parameter->name))
            warnings_add(&selection->warnings, "'%s' has no effect: this is no trace.",
                         parameter->name);
    if (by_line)
        options.granularity = GRANULARITY_LINES;
    if (!subtract_base(call, selection, &side, options.sample_index, err) ||
        !keep_part(call_text(call, "part"), &side, err)) {
        profile_destroy(side.owned);
        return false;
    }
    if (side.owned != NULL)
        return view_adopt(&selection->view, side.owned, &options, &selection->warnings, err);
    return view_open(&selection->view, side.profile, &options, &selection->warnings, err);
}

static void selection_destroy(struct sample_selection *selection)
{
    if (selection == NULL)
        return;
    flame_close(&selection->flames[0]);
    flame_close(&selection->flames[1]);
    diff_free(&selection->diff);
    graph_free(&selection->graph);
    view_close(&selection->view);
    warnings_free(&selection->warnings);
    arena_free(&selection->texts);
    free(selection->key);
    free(selection);
}

static struct sample_selection *find_or_make(const struct api_call *call, bool by_line)
{
    struct sample_selection **kept = call->viewer->selections;
    char *key = key_of(call->request, by_line);
    size_t at = 0;
    while (at < VIEWER_KEPT_SELECTIONS - 1 && kept[at] != NULL && strcmp(kept[at]->key, key) != 0)
        at++;
    struct sample_selection *selection = kept[at];
    if (selection != NULL && strcmp(selection->key, key) == 0) {
        free(key);
    } else {
        selection = xcalloc(1, sizeof *selection);
        selection->key = key;
        struct error err;
        /* Loading a range unlocks the viewer, so a place is made only afterwards. */
        if (!open_view(call, selection, by_line, &err)) {
            selection_destroy(selection);
            call_fail(call, &err);
            return NULL;
        }
        if (call_text(call, "by") != NULL)
            split_by_label(selection, call_text(call, "by"), call_flag(call, "inverted"));
        selection->is_compared = selection->sampling.is_labelled ||
                                 view_base_key(selection->view.profile) != INTERN_NONE;
        at = VIEWER_KEPT_SELECTIONS - 1;
        selection_destroy(kept[at]);
    }
    memmove(kept + 1, kept, at * sizeof(struct sample_selection *));
    kept[0] = selection;
    return selection;
}

struct sample_selection *selection_of(const struct api_call *call)
{
    return find_or_make(call, false);
}

struct sample_selection *selection_by_line(const struct api_call *call)
{
    return find_or_make(call, true);
}

void selection_forget_all(struct viewer *viewer)
{
    for (size_t i = 0; i < VIEWER_KEPT_SELECTIONS; i++) {
        selection_destroy(viewer->selections[i]);
        viewer->selections[i] = NULL;
    }
}

const struct graph *selection_graph(struct sample_selection *selection, enum graph_edges edges)
{
    if (selection->graph.view == NULL || selection->edges < edges) {
        graph_free(&selection->graph);
        graph_build(&selection->graph, &selection->view,
                    (struct graph_request){.edges = edges, .whole = true});
        selection->edges = edges;
    }
    return &selection->graph;
}

const struct diff *selection_diff(struct sample_selection *selection)
{
    if (selection->diff.view == NULL)
        diff_build(&selection->diff, &selection->view,
                   selection->has_sampling ? &selection->sampling : NULL);
    return &selection->diff;
}

struct flame *selection_flame(struct sample_selection *selection, bool inverted)
{
    struct flame *flame = &selection->flames[inverted];
    if (flame->view == NULL)
        flame_open(flame, &selection->view, inverted);
    flame->leaf_labels = selection->is_split && inverted;
    return flame;
}

void selection_put_measures(const struct api_call *call, const struct sample_selection *selection)
{
    const struct view *view = &selection->view;
    json_string(call->json, "unit", view->unit);
    json_int(call->json, "total", view_scale(view, view->total));
    call_put_warnings(call, &selection->warnings);
}
