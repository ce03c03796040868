#include "report/findings/ranking.h"
#include "profile/code_kind.h"
#include "profile/python_fold.h"

#include <string.h>

#define NO_FRAME UINT32_MAX

struct site {
    const char *reason; /* Interned in the profile, so equal pointers are equal text. */
    uint32_t leaf, caller;
};

struct site_total {
    struct site site;
    int64_t value;
    int64_t caller_value; /* Of site.caller, in a row that sums several callers. */
    bool skips_frames;    /* On the way to site.caller. */
};

struct site_totals {
    struct intern sites;
    VEC(struct site_total) all; /* By id in `sites`. */
};

enum usefulness { NOT_CLASSIFIED, TELLS_WHERE, TELLS_NOTHING };

const char *ranking_label(const struct profile *profile, size_t sample, const char *key)
{
    const struct profile_sample *entry = &profile->samples.items[sample];
    for (uint32_t i = 0; i < entry->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[entry->first_label + i];
        if (label->text != 0 && strcmp(profile_text(profile, label->key), key) == 0)
            return profile_text(profile, label->text);
    }
    return NULL;
}

bool ranking_is_named(const char *function)
{
    return function[0] != '[' && strcmp(function, "<unknown>") != 0 &&
           strstr(function, "+0x") == NULL;
}

bool ranking_tells_where(const char *name)
{
    static const char *const libraries[] = {"std::",   "__gnu_cxx::", "core::",      "alloc::",
                                            "<std::",  "<core::",     "<alloc::",    "__libc_start",
                                            "__clone", "clone3",      "start_thread"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strncmp(name, libraries[i], strlen(libraries[i])) == 0)
            return false;
    return ranking_is_named(name) && strcmp(name, "_start") != 0 &&
           runtime_frame_kind(name) == RUNTIME_NONE;
}

static bool is_useful_caller(const struct view *view, uint8_t *judged, uint32_t frame)
{
    if (judged[frame] == NOT_CLASSIFIED)
        judged[frame] =
            ranking_tells_where(view_frame(view, frame)->name) ? TELLS_WHERE : TELLS_NOTHING;
    return judged[frame] == TELLS_WHERE;
}

/* glibc's `write` is only a shell around `__libc_write`. */
static bool is_same_function(const struct view *view, uint32_t leaf, uint32_t frame)
{
    const char *name = view_frame(view, leaf)->name;
    return frame == leaf ||
           (strncmp(name, "__", 2) == 0 && strstr(name, view_frame(view, frame)->name) != NULL);
}

/* The depth of the nearest Python frame, or 0. */
static uint32_t find_python(const struct profile *profile, size_t sample)
{
    for (uint32_t depth = 0; depth < profile->samples.items[sample].frame_count; depth++)
        if (code_kind_of_location(profile, profile_frames(profile, sample)[depth]) == CODE_PYTHON)
            return depth;
    return 0;
}

/* Walks from the leaf towards the root, as far as the first useful caller. Of native code that
 * Python has called, that is the Python function. */
static struct site site_of(const struct view *view, uint8_t *judged, size_t sample,
                           uint32_t python_depth, bool *skips_frames)
{
    const struct profile_sample *stack = &view->profile->samples.items[sample];
    struct site site = {.leaf = NO_FRAME, .caller = NO_FRAME};
    for (uint32_t depth = 0; depth < stack->frame_count; depth++) {
        uint32_t location = view->profile->frames.items[stack->first_frame + depth];
        const uint32_t *starts = view->table.starts + location;
        for (uint32_t run = starts[1]; run > starts[0]; run--) {
            uint32_t frame = view->table.runs.items[run - 1];
            if (site.leaf == NO_FRAME) {
                site.leaf = frame;
            } else if (is_same_function(view, site.leaf, frame)) {
                *skips_frames |= frame != site.leaf && depth > 0;
            } else if (depth >= python_depth && is_useful_caller(view, judged, frame)) {
                site.caller = frame;
                return site;
            } else {
                *skips_frames = true;
            }
        }
    }
    return site;
}

static struct site_total *sum_of(struct site_totals *totals, struct site site)
{
    uint32_t id = intern_add(&totals->sites, &site, sizeof site);
    if (id == totals->all.count)
        VEC_PUSH(&totals->all, (struct site_total){.site = site});
    return &totals->all.items[id];
}

static void totals_free(struct site_totals *totals)
{
    intern_free(&totals->sites);
    VEC_FREE(&totals->all);
}

static int64_t sum_samples(struct site_totals *totals, const struct view *view,
                           const struct ranking_request *request)
{
    const struct profile *profile = view->profile;
    uint8_t *judged = xcalloc(view->table.frames.count + 1, sizeof *judged);
    bool has_python = profile_has_python(profile);
    int64_t total = 0;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t value = view_value(view, sample);
        if (value == 0 || (request->wants && !request->wants(profile, sample, request->context)))
            continue;
        bool skips_frames = false;
        struct site site = site_of(view, judged, sample,
                                   has_python ? find_python(profile, sample) : 0, &skips_frames);
        if (request->reason_label != NULL)
            site.reason = ranking_label(profile, sample, request->reason_label);
        struct site_total *sum = sum_of(totals, site);
        sum->value = view_add(sum->value, value);
        sum->skips_frames |= skips_frames;
        total = view_add(total, llabs(view_add(0, value)));
    }
    free(judged);
    return total;
}

static void merge_callers(struct site_totals *totals)
{
    struct site_totals merged = {0};
    VEC_EACH (part, &totals->all) {
        struct site function = part->site;
        function.caller = NO_FRAME;
        struct site_total *sum = sum_of(&merged, function);
        sum->value = view_add(sum->value, part->value);
        if (part->value > sum->caller_value) {
            sum->caller_value = part->value;
            sum->site.caller = part->site.caller;
            sum->skips_frames = part->skips_frames;
        }
    }
    VEC_EACH (sum, &merged.all)
        if (sum->caller_value <= sum->value / 2)
            sum->site.caller = NO_FRAME;
    totals_free(totals);
    *totals = merged;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct site_total *a = left;
    const struct site_total *b = right;
    if (a->value != b->value)
        return COMPARE(b->value, a->value);
    return a->site.leaf != b->site.leaf ? COMPARE(a->site.leaf, b->site.leaf)
                                        : COMPARE(a->site.caller, b->site.caller);
}

static const char *keep(struct arena *storage, const char *text)
{
    return text != NULL ? arena_copy(storage, text, strlen(text)) : NULL;
}

static const char *name_of(const struct view *view, uint32_t frame, const char *otherwise)
{
    return frame != NO_FRAME ? view_frame(view, frame)->name : otherwise;
}

struct finding_rows ranking_build(const struct view *view, const struct ranking_request *request,
                                  struct arena *storage)
{
    struct site_totals totals = {0};
    int64_t total = sum_samples(&totals, view, request);
    if (!request->by_caller)
        merge_callers(&totals);
    VEC_SORT(&totals.all, heaviest_first);

    size_t count = 0;
    while (count < request->row_count && count < totals.all.count &&
           totals.all.items[count].value > 0)
        count++;
    struct finding_row *rows = arena_alloc(storage, (count + 1) * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const struct site_total *sum = &totals.all.items[i];
        rows[i] = (struct finding_row){
            .function = keep(storage, name_of(view, sum->site.leaf, "[no stack]")),
            .caller = keep(storage, name_of(view, sum->site.caller, NULL)),
            .reason = keep(storage, sum->site.reason),
            .value = sum->value,
            .skips_frames = sum->skips_frames && sum->site.caller != NO_FRAME,
        };
    }
    totals_free(&totals);
    return (struct finding_rows){.items = rows, .count = count, .total = total};
}
