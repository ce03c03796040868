#include "profile/tag_filter.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/map.h"
#include "profile/labels.h"
#include "profile/matcher.h"
#include "profile/units.h"

struct tag_range {
    double low, high;
    struct short_text unit;
};

struct value_pattern {
    struct pattern *pattern;
    struct map answers; /* By a label's key and text: 1 for no, 2 for yes. */
};

/* tagfocus or tagignore: [KEY=]RANGE or [KEY=]PATTERN,PATTERN… */
struct selector {
    const char *option, *expression; /* `expression` is NULL when off. */
    char *key;                       /* NULL for any. */
    bool is_range, was_useful;
    struct tag_range range;
    const char *unit_needed; /* A label's unit that the range could not be compared with. */
    VEC(struct value_pattern) patterns;
};

struct tag_filters {
    struct selector focus, ignore;
    struct matcher show, hide;
    const char **units;
};

/* Reads a number and the letters after it, moving `*text` past them. */
static bool parse_quantity(const char **text, int64_t *number, struct short_text *unit)
{
    const char *digits = *text + (**text == '+' || **text == '-');
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    size_t length = 0;
    while (isalpha((unsigned char)end[length]))
        length++;
    if (errno != 0 || length >= sizeof unit->text)
        return false;
    *unit = (struct short_text){0};
    memcpy(unit->text, end, length);
    *text = end + length;
    return true;
}

/* N, N:, :N or N:M. Both ends are held in the first one's unit. */
static bool parse_range(const char *text, struct tag_range *range)
{
    bool open_below = *text == ':';
    int64_t number = 0;
    struct short_text unit;
    text += open_below;
    if (!parse_quantity(&text, &number, &unit))
        return false;
    struct scaled_value first = unit_scale(number, unit.text, unit.text);
    *range = (struct tag_range){.low = open_below ? -INFINITY : first.value, .high = first.value};
    memcpy(range->unit.text, first.unit, strlen(first.unit));
    if (*text == '\0')
        return true;
    if (open_below || *text++ != ':')
        return false;
    range->high = INFINITY;
    if (*text == '\0')
        return true;
    if (!parse_quantity(&text, &number, &unit) || *text != '\0')
        return false;
    struct scaled_value second = unit_scale(number, unit.text, range->unit.text);
    range->high = second.value;
    return strcmp(second.unit, range->unit.text) == 0;
}

static bool selector_init(struct selector *selector, const char *option, const char *expression,
                          struct error *err)
{
    if (expression == NULL || *expression == '\0')
        return true;
    *selector = (struct selector){.option = option, .expression = expression};
    const char *equals = strchr(expression, '=');
    const char *value = equals ? equals + 1 : expression;
    if (equals != NULL && equals != expression)
        selector->key = xstrndup(expression, equals - expression);
    selector->is_range = parse_range(value, &selector->range);
    while (!selector->is_range) {
        size_t length = strcspn(value, ",");
        char *part = xstrndup(value, length);
        struct pattern *pattern = pattern_compile(part, err);
        free(part);
        if (pattern == NULL)
            return error_prefix(err, "-%s", option);
        VEC_PUSH(&selector->patterns, {.pattern = pattern});
        if (value[length] == '\0')
            break;
        value += length + 1;
    }
    return true;
}

static void selector_finish(struct selector *selector, struct warnings *warnings)
{
    if (selector->expression && !selector->was_useful && selector->unit_needed)
        warnings_add(warnings, "-%s=%s matched no samples; give the range a unit, such as %s",
                     selector->option, selector->expression, selector->unit_needed);
    else if (selector->expression && !selector->was_useful)
        warnings_add(warnings, "-%s=%s matched no samples", selector->option, selector->expression);
    VEC_EACH (value, &selector->patterns) {
        pattern_destroy(value->pattern);
        map_free(&value->answers);
    }
    VEC_FREE(&selector->patterns);
    free(selector->key);
}

static bool in_range(struct selector *selector, int64_t number, const char *unit)
{
    const struct tag_range *range = &selector->range;
    struct scaled_value scaled = unit_scale(number, unit, range->unit.text);
    if (strcmp(scaled.unit, range->unit.text) == 0)
        return scaled.value >= range->low && scaled.value <= range->high;
    selector->unit_needed = scaled.unit;
    return false;
}

static bool text_matches(struct value_pattern *value, const struct profile *profile,
                         const struct profile_label *label, bool with_key)
{
    struct map_entry *answer =
        map_insert(&value->answers, (uint64_t)label->key << 32 | label->text);
    if (answer->value == 0) {
        char *subject = xasprintf("%s%s%s", with_key ? profile_text(profile, label->key) : "",
                                  with_key ? ":" : "", profile_text(profile, label->text));
        answer->value = 1 + pattern_matches(value->pattern, subject);
        free(subject);
    }
    return answer->value == 2;
}

/* Whether some label is in the range (`value` is NULL) or matches `value`. */
static bool any_label(struct selector *selector, struct value_pattern *value,
                      const struct profile *profile, size_t index, const char **units)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if ((label->text == 0) != (value == NULL) ||
            (selector->key && strcmp(selector->key, profile_text(profile, label->key)) != 0))
            continue;
        if (value ? text_matches(value, profile, label, selector->key == NULL)
                  : in_range(selector, label->number, units[label->key]))
            return true;
    }
    return false;
}

/* With a key, one of the patterns has to match; without, each of them. */
static bool selects(struct selector *selector, const struct profile *profile, size_t sample,
                    const char **units)
{
    size_t matches = 0;
    VEC_EACH (value, &selector->patterns)
        matches += any_label(selector, value, profile, sample, units);
    bool selected = selector->is_range ? any_label(selector, NULL, profile, sample, units)
                                       : matches >= (selector->key ? 1 : selector->patterns.count);
    selector->was_useful |= selected;
    return selected;
}

static bool keep_sample(struct profile *profile, size_t sample, void *context)
{
    struct tag_filters *tags = context;
    bool focused = !tags->focus.expression || selects(&tags->focus, profile, sample, tags->units);
    bool ignored = tags->ignore.expression && selects(&tags->ignore, profile, sample, tags->units);
    return focused && !ignored;
}

/* Samples may share their labels, so the kept ones go to a new array. */
static void filter_keys(struct tag_filters *tags, struct profile *profile)
{
    struct profile_label *old = profile->labels.items;
    profile->labels = (__typeof__(profile->labels)){0};
    VEC_RESERVE(&profile->labels, 1);
    VEC_EACH (sample, &profile->samples) {
        size_t first = profile->labels.count;
        for (size_t i = 0; i < sample->label_count; i++) {
            struct profile_label label = old[sample->first_label + i];
            bool shown = matcher_test(&tags->show, profile, label.key);
            bool hidden = matcher_test(&tags->hide, profile, label.key);
            tags->show.was_useful |= shown;
            tags->hide.was_useful |= hidden;
            if ((shown || tags->show.pattern == NULL) && !hidden)
                VEC_PUSH(&profile->labels, label);
        }
        sample->first_label = first;
        sample->label_count = profile->labels.count - first;
    }
    free(old);
}

struct tag_filters *tag_filters_create(const struct profile_filters *filters, struct error *err)
{
    struct tag_filters *tags = xcalloc(1, sizeof *tags);
    if (selector_init(&tags->focus, "tagfocus", filters->tagfocus, err) &&
        selector_init(&tags->ignore, "tagignore", filters->tagignore, err) &&
        matcher_init(&tags->show, "tagshow", filters->tagshow, err) &&
        matcher_init(&tags->hide, "taghide", filters->taghide, err))
        return tags;
    tag_filters_finish(tags, NULL);
    return NULL;
}

void tag_filters_apply(struct tag_filters *tags, struct profile *profile)
{
    if (tags->focus.expression || tags->ignore.expression) {
        tags->units = profile_label_units(profile);
        profile_retain_samples(profile, keep_sample, tags);
        free((void *)tags->units);
    }
    if (tags->show.pattern || tags->hide.pattern)
        filter_keys(tags, profile);
}

void tag_filters_finish(struct tag_filters *tags, struct warnings *warnings)
{
    if (tags == NULL)
        return;
    selector_finish(&tags->focus, warnings);
    selector_finish(&tags->ignore, warnings);
    matcher_finish(&tags->show, warnings);
    matcher_finish(&tags->hide, warnings);
    free(tags);
}
