#include "base/option.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define LONGEST_NAME 63

static char plain(char letter)
{
    if (letter == '-')
        return '_';
    return letter;
}

static bool same_name(const char *a, const char *b)
{
    for (; *a != '\0' && plain(*a) == plain(*b); a++)
        b++;
    return *a == *b;
}

const struct option_spec *option_find(const struct option_group *group, const char *name)
{
    OPTION_EACH (spec, group)
        if (same_name(spec->name, name) || (spec->alias != NULL && same_name(spec->alias, name)))
            return spec;
    return NULL;
}

static bool parse_flag(const char *value, bool *out, struct error *err)
{
    static const char *const words[] = {"false", "true", "0", "1", "f",   "t",
                                        "no",    "yes",  "n", "y", "off", "on"};
    if (value == NULL || *value == '\0')
        value = "true";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *out = i % 2 == 1;
            return true;
        }
    }
    return error_set(err, "'%s' is neither true nor false", value);
}

static bool parse_integer(const char *value, int64_t *out, struct error *err)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    if (end == value || *end != '\0' || errno != 0)
        return error_set(err, "'%s' is not a whole number", value);
    *out = number;
    return true;
}

static bool parse_number(const char *value, double *out, struct error *err)
{
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end != '\0' || !isfinite(number) || number < 0)
        return error_set(err, "'%s' is not a number of 0 or more", value);
    *out = number;
    return true;
}

bool option_parse_duration(const char *value, int64_t *out, struct error *err)
{
    static const struct {
        const char *name;
        long double nanoseconds;
    } units[] = {{"", 1e9},   {"ns", 1},  {"us", 1e3}, {"µs", 1e3},
                 {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    char *end;
    long double number = strtold(value, &end);
    for (size_t i = 0; end != value && i < COUNT_OF(units); i++) {
        long double nanoseconds = number * units[i].nanoseconds;
        if (strcmp(end, units[i].name) == 0 && nanoseconds >= 0 && nanoseconds < 9e18L) {
            *out = (int64_t)(nanoseconds + 0.5L);
            return true;
        }
    }
    return error_set(err, "'%s' is not a duration such as 30s, 1.5ms or 2m", value);
}

static bool parse_choice(const char *const *choices, const char *value, int *out, struct error *err)
{
    struct buffer all = {0};
    int at = 0;
    for (; choices[at] != NULL && !same_name(choices[at], value); at++)
        buffer_printf(&all, "%s%s", at > 0 ? ", " : "", choices[at]);
    if (choices[at] != NULL)
        *out = at;
    else
        error_set(err, "'%s' is not one of %s", value, buffer_text(&all));
    buffer_free(&all);
    return choices[at] != NULL;
}

static bool store(const struct option_spec *spec, void *target, const char *value,
                  struct error *err)
{
    void *field = (char *)target + spec->offset;
    if (spec->kind == OPTION_FLAG)
        return parse_flag(value, field, err);
    if (spec->kind == OPTION_CALL && spec->value_name == NULL) {
        bool on = false;
        return parse_flag(value, &on, err) && spec->set(target, spec, on ? "true" : "false", err);
    }
    if (value == NULL)
        return error_set(err, "a value is needed");
    switch (spec->kind) {
    case OPTION_TEXT:
        *(const char **)field = *value != '\0' ? value : NULL;
        return true;
    case OPTION_LIST:
        VEC_PUSH((text_list *)field, value);
        return true;
    case OPTION_INTEGER:
        return parse_integer(value, field, err);
    case OPTION_NUMBER:
        return parse_number(value, field, err);
    case OPTION_DURATION:
        return option_parse_duration(value, field, err);
    case OPTION_CHOICE:
        return parse_choice(spec->choices, value, field, err);
    default:
        return spec->set(target, spec, value, err);
    }
}

bool option_set(const struct option_spec *spec, void *target, const char *value, struct error *err)
{
    return store(spec, target, value, err) || error_prefix(err, "option %s", spec->name);
}

void option_put_value(struct buffer *out, const struct option_spec *spec, const void *target)
{
    const void *field = (const char *)target + spec->offset;
    if (spec->kind == OPTION_FLAG)
        buffer_puts(out, *(const bool *)field ? "true" : "false");
    else if (spec->kind == OPTION_TEXT && *(const char *const *)field != NULL)
        buffer_puts(out, *(const char *const *)field);
    else if (spec->kind == OPTION_INTEGER)
        buffer_printf(out, "%" PRId64, *(const int64_t *)field);
    else if (spec->kind == OPTION_DURATION)
        buffer_printf(out, "%" PRId64 "ns", *(const int64_t *)field);
    else if (spec->kind == OPTION_NUMBER)
        buffer_printf(out, "%.15g", *(const double *)field);
    else if (spec->kind == OPTION_CHOICE)
        buffer_puts(out, spec->choices[*(const int *)field]);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Edits between two names, where swapping neighbours is one edit. */
static size_t distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_NAME);
    size_t columns = strnlen(b, LONGEST_NAME);
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (plain(a[i - 1]) != plain(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static bool resembles(const char *typed, const char *name)
{
    size_t length = strlen(typed);
    return distance(typed, name) <= (length > 4 ? 2 : 1) ||
           (length > 2 && strcasestr(name, typed) != NULL);
}

bool option_put_suggestions(struct buffer *out, const char *typed, const text_list *names,
                            const char *prefix)
{
    bool found = false;
    VEC_EACH (name, names)
        found |= resembles(typed, *name);
    const char *separator = "";
    VEC_EACH (name, names) {
        if (!found || resembles(typed, *name)) {
            buffer_printf(out, "%s%s%s", separator, prefix, *name);
            separator = ", ";
        }
    }
    return found;
}

bool option_fail_unknown(struct error *err, const char *kind, const char *typed,
                         const text_list *names, const char *prefix)
{
    struct buffer list = {0};
    if (option_put_suggestions(&list, typed, names, prefix))
        error_set(err, "unknown %s '%s%s'; did you mean %s?", kind, prefix, typed, list.data);
    else if (names->count > 0)
        error_set(err, "unknown %s '%s%s'; choose from %s", kind, prefix, typed, list.data);
    else
        error_set(err, "unknown %s '%s%s'", kind, prefix, typed);
    buffer_free(&list);
    return false;
}
