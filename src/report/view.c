#include "report/view.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "profile/merge.h"
#include "profile/python_fold.h"
#include "profile/sample_type.h"
#include "profile/units.h"

uint32_t view_base_key(const struct profile *profile)
{
    return intern_find(&profile->strings, PROFILE_BASE_LABEL, strlen(PROFILE_BASE_LABEL));
}

bool view_is_base(const struct profile *profile, uint32_t key, size_t sample)
{
    const struct profile_sample *entry = &profile->samples.items[sample];
    for (size_t i = 0; key != INTERN_NONE && i < entry->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[entry->first_label + i];
        if (label->key == key && strcmp(profile_text(profile, label->text), "true") == 0)
            return true;
    }
    return false;
}

/* Also proves that no sum over samples can overflow, which the reports rely on. */
static bool take_total(struct view *view, struct error *err)
{
    struct {
        __int128 value, count;
    } all = {0}, base = {0};
    __int128 counts = 0;
    uint32_t base_key = view_base_key(view->profile);
    for (size_t i = 0; i < view->profile->samples.count; i++) {
        __int128 value = view_value(view, i);
        __int128 count = view_count(view, i);
        value = value < 0 ? -value : value;
        counts += count < 0 ? -count : count;
        all.value += value;
        all.count += count;
        if (view_is_base(view->profile, base_key, i)) {
            base.value += value;
            base.count += count;
        }
    }
    if (all.value > INT64_MAX || counts > INT64_MAX)
        return error_set(err, "the values of sample type %s add up to more than 64 bits hold",
                         view->type);
    if (base.value > 0)
        all = base;
    view->total = view_mean((int64_t)all.value, (int64_t)all.count);
    return true;
}

static void drop_inlined_lines(struct profile *profile)
{
    VEC_EACH (location, &profile->locations) {
        if (location->line_count > 1) {
            location->first_line += location->line_count - 1;
            location->line_count = 1;
        }
    }
}

static bool edits_profile(const struct view_options *options)
{
    bool edits = options->noinlines || options->fold_runtime;
    OPTION_EACH (spec, &view_filter_group)
        if (spec->kind == OPTION_TEXT)
            edits |= *(const char *const *)((const char *)options + spec->offset) != NULL;
    return edits;
}

static bool edit(struct view *view, struct warnings *warnings, struct error *err)
{
    if (!view->options.interpreter_frames)
        profile_fold_interpreter(view->owned);
    if (view->options.fold_runtime)
        view->fold = profile_fold_runtime(view->owned, view->index);
    if (!profile_filter(view->owned, &view->options.filters, warnings, err))
        return false;
    if (view->options.noinlines)
        drop_inlined_lines(view->owned);
    return !view->options.relative_percentages || take_total(view, err);
}

static bool is_automatic(const char *unit)
{
    return strcmp(unit, "minimum") == 0 || strcmp(unit, "auto") == 0;
}

static void warn_of_surprises(const struct view *view, struct warnings *warnings)
{
    const char *unit = view->options.filters.unit;
    if (!is_automatic(unit) && strcmp(unit, view->unit) != 0 && unit_ratio(view->unit, unit) == 0)
        warnings_add(warnings, "values in %s cannot be converted to the unit '%s'", view->unit,
                     unit);
    if (view->options.granularity != GRANULARITY_FILES)
        return;
    struct intern files = {0};
    size_t named = 0;
    VEC_EACH (frame, &view->table.frames) {
        if (*frame->file != '\0') {
            intern_add_text(&files, frame->file);
            named++;
        }
    }
    if (intern_count(&files) < named)
        warnings_add(warnings, "as in pprof, -files splits a file by function; "
                               "-wholefiles gives each file one entry");
    intern_free(&files);
}

static bool prepare(struct view *view, struct warnings *warnings, struct error *err)
{
    const struct profile *profile = view->profile;
    if (view->options.filters.unit == NULL)
        view->options.filters.unit = "minimum";
    if (!view_options_check(&view->options, err) ||
        !sample_type_select(profile, view->options.sample_index, &view->index, err))
        return false;
    view->type = profile_text(profile, profile->sample_types.items[view->index].type);
    view->unit = profile_text(profile, profile->sample_types.items[view->index].unit);
    if (!take_total(view, err))
        return false;
    if (profile->samples.count == 0)
        warnings_add(warnings, "the profile has no samples");
    view->is_edited = edits_profile(&view->options) ||
                      (!view->options.interpreter_frames && profile_has_python(profile));
    if (view->is_edited) {
        if (view->owned == NULL)
            view->profile = view->owned = profile_copy(profile);
        if (!edit(view, warnings, err))
            return false;
    }
    frame_table_build(&view->table, view->profile, &view->options);
    warn_of_surprises(view, warnings);
    return true;
}

static bool prepare_or_close(struct view *view, struct warnings *warnings, struct error *err)
{
    bool ready = prepare(view, warnings, err);
    if (!ready)
        view_close(view);
    return ready;
}

bool view_open(struct view *view, const struct profile *profile, const struct view_options *options,
               struct warnings *warnings, struct error *err)
{
    *view = (struct view){.profile = profile, .options = *options};
    return prepare_or_close(view, warnings, err);
}

bool view_adopt(struct view *view, struct profile *profile, const struct view_options *options,
                struct warnings *warnings, struct error *err)
{
    *view = (struct view){.profile = profile, .owned = profile, .options = *options};
    return prepare_or_close(view, warnings, err);
}

void view_close(struct view *view)
{
    frame_table_free(&view->table);
    profile_destroy(view->owned);
    *view = (struct view){0};
}

int64_t view_scale(const struct view *view, int64_t value)
{
    if (view->options.divide_by == 1 || value == 0)
        return value;
    /* Multiplying by the reciprocal rounds as pprof does. */
    double scaled = (double)value * (1 / view->options.divide_by);
    return (int64_t)fmax(-0x1.fp62, fmin(0x1.fp62, scaled));
}

struct short_text view_label(const struct view *view, int64_t value, const char *unit)
{
    struct short_text label =
        unit_label(view_scale(view, value), view->unit, unit ? unit : view->options.filters.unit);
    /* A unit that we do not know is shown as the profile spells it. */
    struct buffer printable = {0};
    text_put_printable(&printable, label.text);
    snprintf(label.text, sizeof label.text, "%s", buffer_text(&printable));
    buffer_free(&printable);
    return label;
}

const char *view_table_unit(const struct view *view, int64_t smallest)
{
    if (strcmp(view->options.filters.unit, "minimum") != 0)
        return view->options.filters.unit;
    int64_t low = view_scale(view, smallest != 0 ? smallest : view->total);
    int64_t high = view_scale(view, view->total);
    const char *unit = unit_scale(low, view->unit, "minimum").unit;
    /* Two decimals let the smallest value stand in a unit a hundred times its size. */
    if (strcmp(unit, unit_scale(high, view->unit, "minimum").unit) != 0 &&
        (__int128)low * 100 < high && low > INT64_MIN / 100)
        unit = unit_scale(low * 100, view->unit, "minimum").unit;
    return *unit != '\0' ? unit : view->unit;
}
