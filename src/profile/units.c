#include "profile/units.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum dimension { MEMORY, TIME, COMPUTE };

struct value_unit {
    const char *name;
    const char *spellings[3]; /* Singular; case is ignored. */
    double factor;
    enum dimension dimension;
    bool is_default;
};

enum { PPROF_SPELLING = 2 };

/* Smallest first within each dimension. pprof's kB and MB are powers of 1,024 too. */
static const struct value_unit units[] = {
    {"B", {"byte"}, 1, MEMORY, true},
    {"KiB", {"kbyte", "kilobyte", "kB"}, 0x1p10, MEMORY, false},
    {"MiB", {"mbyte", "megabyte", "MB"}, 0x1p20, MEMORY, false},
    {"GiB", {"gbyte", "gigabyte", "GB"}, 0x1p30, MEMORY, false},
    {"TiB", {"tbyte", "terabyte", "TB"}, 0x1p40, MEMORY, false},
    {"PiB", {"pbyte", "petabyte", "PB"}, 0x1p50, MEMORY, false},
    {"ns", {"nanosecond"}, 1, TIME, false},
    {"us", {"microsecond", "μs", "µs"}, 1e3, TIME, false},
    {"ms", {"millisecond"}, 1e6, TIME, false},
    {"s", {"second", "sec"}, 1e9, TIME, true},
    {"hrs", {"hour", "hr"}, 3600e9, TIME, false},
    {"n*GCU", {"nanogcu"}, 1e-9, COMPUTE, false},
    {"u*GCU", {"microgcu"}, 1e-6, COMPUTE, false},
    {"m*GCU", {"milligcu"}, 1e-3, COMPUTE, false},
    {"GCU", {"gcu"}, 1, COMPUTE, true},
    {"k*GCU", {"kilogcu"}, 1e3, COMPUTE, false},
    {"M*GCU", {"megagcu"}, 1e6, COMPUTE, false},
    {"G*GCU", {"gigagcu"}, 1e9, COMPUTE, false},
    {"T*GCU", {"teragcu"}, 1e12, COMPUTE, false},
    {"P*GCU", {"petagcu"}, 1e15, COMPUTE, false},
};

static bool is_spelled(const char *text, const char *spelling)
{
    size_t length = spelling ? strlen(spelling) : 0;
    if (length == 0 || strncasecmp(text, spelling, length) != 0)
        return false;
    return text[length] == '\0' || (length > 1 && strcasecmp(text + length, "s") == 0);
}

static const struct value_unit *find_unit(const char *text)
{
    for (const struct value_unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        /* Only case tells m*GCU from M*GCU. */
        if (unit->dimension == COMPUTE ? !strcmp(text, unit->name) : is_spelled(text, unit->name))
            return unit;
        for (size_t i = 0; i < COUNT_OF(unit->spellings); i++)
            if (is_spelled(text, unit->spellings[i]))
                return unit;
    }
    return NULL;
}

double unit_ratio(const char *from, const char *to)
{
    if (strcmp(from, to) == 0)
        return 1;
    const struct value_unit *source = find_unit(from);
    const struct value_unit *target = find_unit(to);
    bool comparable = source && target && source->dimension == target->dimension;
    return comparable ? source->factor / target->factor : 0;
}

static bool is_automatic(const char *unit)
{
    return strcmp(unit, "auto") == 0 || strcmp(unit, "minimum") == 0;
}

static const struct value_unit *choose_unit(const struct value_unit *source, double magnitude,
                                            const char *to)
{
    const struct value_unit *chosen = find_unit(to);
    if (chosen != NULL && chosen->dimension == source->dimension)
        return chosen;
    const struct value_unit *largest = NULL;
    const struct value_unit *usual = source;
    for (const struct value_unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (unit->dimension != source->dimension)
            continue;
        if (unit->is_default)
            usual = unit;
        if (magnitude / unit->factor >= 1)
            largest = unit;
    }
    return largest && is_automatic(to) ? largest : usual;
}

static const char *pprof_name(const struct value_unit *unit)
{
    return unit->dimension == MEMORY && !unit->is_default ? unit->spellings[PPROF_SPELLING]
                                                          : unit->name;
}

struct scaled_value unit_scale(int64_t value, const char *from, const char *to)
{
    const struct value_unit *source = find_unit(from);
    if (source == NULL) {
        bool is_count = is_automatic(to) || strcmp(to, "count") == 0 || strcmp(to, "sample") == 0 ||
                        strcmp(to, "unit") == 0;
        return (struct scaled_value){(double)value, is_count ? "" : to};
    }
    double amount = (double)value * source->factor;
    const struct value_unit *target = choose_unit(source, fabs(amount), to);
    const char *name = is_spelled(to, pprof_name(target)) ? pprof_name(target) : target->name;
    return (struct scaled_value){amount / target->factor, name};
}

struct short_text unit_label(int64_t value, const char *from, const char *to)
{
    struct scaled_value scaled = unit_scale(value, from, to);
    struct short_text label;
    snprintf(label.text, sizeof label.text, "%.2f", scaled.value);
    size_t length = strlen(label.text);
    if (strcmp(label.text + length - 3, ".00") == 0)
        label.text[length -= 3] = '\0';
    if (strcmp(label.text, "0") == 0 || strcmp(label.text, "-0") == 0)
        return (struct short_text){"0"};
    snprintf(label.text + length, sizeof label.text - length, "%s", scaled.unit);
    return label;
}

struct short_text unit_pprof_label(int64_t value, const char *from, const char *to)
{
    const struct value_unit *unit = find_unit(unit_scale(value, from, to).unit);
    return unit_label(value, from, unit != NULL && find_unit(from) != NULL ? pprof_name(unit) : to);
}
