#include "report/history/curve_row.h"

#include <stdio.h>
#include <sys/param.h>

#include "report/history/recorded.h"

enum { BLOCKS = 8 };

const char *curve_title(enum curve curve)
{
    static const char *const titles[CURVE_COUNT] = {
        [CURVE_CPU] = "CPU",           [CURVE_HEAP] = "Heap",
        [CURVE_RESIDENT] = "Resident", [CURVE_ALLOCATED] = "Allocating",
        [CURVE_LOCK] = "Lock delay",   [CURVE_THREADS] = "Threads",
    };
    return titles[curve];
}

double curve_value(const struct history_point *point, enum curve curve)
{
    double value = (double)MAX(point->values[curve], 0);
    if (curve_spec(curve)->is_level)
        return value;
    return value * NS_PER_S / (double)MAX(point->to_ns - point->from_ns, HISTORY_STEP_NS);
}

struct short_text curve_value_text(enum curve curve, double value)
{
    struct short_text out;
    int64_t whole = (int64_t)MAX(MIN(value, 1e18), -1e18);
    if (curve == CURVE_CPU)
        snprintf(out.text, sizeof out.text, "%.0f%%", (double)whole * 100 / NS_PER_S);
    else if (curve == CURVE_THREADS || whole == 0)
        snprintf(out.text, sizeof out.text, "%.0f", (double)whole);
    else
        snprintf(out.text, sizeof out.text, "%.24s%s",
                 curve == CURVE_LOCK ? text_duration(whole).text : text_bytes(whole).text,
                 curve_spec(curve)->is_level ? "" : "/s");
    return out;
}

double curve_usual(const struct history_point *points, size_t count, enum curve curve)
{
    double *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = curve_value(&points[i], curve);
    double usual = recorded_median(values, count);
    free(values);
    return usual;
}

double curve_put_row(struct buffer *out, const struct history_point *points, size_t count,
                     enum curve curve, size_t width)
{
    static const char *const blocks[] = {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double top = 0;
    for (size_t i = 0; i < count; i++)
        top = MAX(top, curve_value(&points[i], curve));
    /* A last step that was cut short would look like a stall. */
    int64_t length_ns = points[count - 1].to_ns - points[0].from_ns;
    bool is_cut = count > 1 && points[count - 1].to_ns - points[count - 1].from_ns < NS_PER_S;
    double usual = curve_usual(points, count, curve);
    size_t first = 0;
    for (size_t column = 0; column < width; column++) {
        int64_t from_ns = points[0].from_ns + (int64_t)((__int128)length_ns * column / width);
        int64_t to_ns = points[0].from_ns + (int64_t)((__int128)length_ns * (column + 1) / width);
        while (first + 1 < count && points[first].to_ns <= from_ns)
            first++;
        double high = curve_value(&points[first], curve);
        double low = high;
        for (size_t i = first + 1; i < count && points[i].from_ns < to_ns; i++) {
            high = MAX(high, curve_value(&points[i], curve));
            low = is_cut && i + 1 == count ? low : MIN(low, curve_value(&points[i], curve));
        }
        double shown = low < usual / 2 && usual - low > high - usual ? low : high;
        buffer_puts(out, blocks[shown > 0 ? MAX((int)(shown / top * BLOCKS + 0.5), 1) : 0]);
    }
    return top;
}

const char *curve_absence(const struct history *history, const history_points *points,
                          enum curve curve)
{
    VEC_EACH (point, points)
        if (point->values[curve] != 0)
            return NULL;
    struct metadata metadata = recorded_metadata(history);
    const char *why = NULL;
    if (curve_spec(curve)->profile == NULL || metadata.processes == 0)
        why = "not seen";
    else if (curve == CURVE_CPU && metadata.cpu_hz == 0)
        why = "off (cpu-hz is 0)";
    else if (curve == CURVE_CPU && metadata.unsampled.lines.count > 0)
        why = "not sampled; `sonde report` says why";
    else if (curve == CURVE_LOCK && metadata.mutex_fraction == 0)
        why = "off (mutex-fraction is 0)";
    else if (curve != CURVE_CPU && curve != CURVE_LOCK && metadata.heap_rate == 0)
        why = "off (heap-rate is 0)";
    else if (curve != CURVE_CPU && curve != CURVE_LOCK && metadata.unseen.lines.count > 0)
        why = "none seen; `sonde report` says what Sonde could not see";
    metadata_free(&metadata);
    return why;
}
