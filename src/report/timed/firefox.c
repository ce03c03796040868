/* The Firefox Profiler's processed format, in version 49, which the viewer upgrades as it loads.
 * A table is an object of columns, and each thread has its own. Times are milliseconds. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/map.h"
#include "profile/units.h"
#include "report/paths.h"
#include "report/timed/tracks.h"

#define NONE INT64_MIN /* Written as null. */

enum { PROCESSED_VERSION = 49, GECKO_VERSION = 24 };

/* The rows of each table are interned as arrays of int64_t. */
enum { STACK_PREFIX, STACK_FRAME, STACK_COLUMNS };
enum { FRAME_FUNC, FRAME_LINE, FRAME_DEPTH, FRAME_SYMBOL, FRAME_COLUMNS };
enum { FUNC_NAME, FUNC_RESOURCE, FUNC_FILE, FUNC_LINE, FUNC_COLUMNS };
enum { OWNED_LIB, OWNED_NAME, OWNED_COLUMNS }; /* Of a resource, and of a native symbol. */

struct firefox_sample {
    int64_t stack, at_ns, value;
};

struct firefox_thread {
    struct intern strings, stacks, frames, funcs, resources, symbols;
    struct map stack_of_sample, frame_of_run; /* Each plus 1. */
    VEC(struct firefox_sample) samples;
};

struct firefox_writer {
    const struct sample_tracks *tracks;
    const struct view *view;
    struct json json;
    struct intern libs;    /* Paths. */
    uint32_t *frame_files; /* For each frame of the view, the string that its file came from. */
    const char *weight_type;
    double ns_per_unit, weight_per_unit; /* The first is 0 unless the unit is of time. */
};

static void put_raw(struct json *json, const char *key, const char *value)
{
    buffer_puts(json->out, json->needs_comma ? "," : "");
    if (key != NULL)
        buffer_printf(json->out, "\"%s\":", key);
    buffer_puts(json->out, value);
    json->needs_comma = true;
}

static void put_number(struct json *json, const char *key, int64_t value)
{
    if (value == NONE)
        json_string(json, key, NULL);
    else
        json_int(json, key, value);
}

static void put_ms(struct json *json, const char *key, int64_t ns)
{
    put_raw(json, key, ns < 0 && ns > -NS_PER_MS ? "-" : "");
    json->needs_comma = false;
    json_int(json, NULL, ns / NS_PER_MS);
    int64_t rest = llabs(ns % NS_PER_MS);
    if (rest != 0)
        buffer_putc(json->out, '.');
    for (int64_t place = NS_PER_MS / 10; rest != 0; rest %= place, place /= 10)
        buffer_putc(json->out, (char)('0' + rest / place));
}

static void put_column(struct json *json, const char *key, const struct intern *rows, size_t column)
{
    json_begin_array(json, key);
    for (uint32_t row = 0; row < intern_count(rows); row++)
        put_number(json, NULL, ((const int64_t *)intern_data(rows, row))[column]);
    json_end_array(json);
}

static void put_same(struct json *json, const char *key, const struct intern *rows,
                     const char *value)
{
    json_begin_array(json, key);
    for (uint32_t row = 0; row < intern_count(rows); row++)
        put_raw(json, NULL, value);
    json_end_array(json);
}

static void begin_table(struct json *json, const char *key, size_t length)
{
    json_begin_object(json, key);
    json_int(json, "length", (int64_t)length);
}

/* A row that names something of a library; or NONE. */
static int64_t add_owned(struct firefox_writer *writer, struct firefox_thread *thread,
                         struct intern *rows, const char *binary, const char *name)
{
    if (*binary == '\0')
        return NONE;
    int64_t row[OWNED_COLUMNS] = {intern_add_text(&writer->libs, binary),
                                  intern_add_text(&thread->strings, name)};
    return intern_add(rows, row, sizeof row);
}

static const struct profile_line *find_line(const struct profile *profile, uint32_t location,
                                            uint32_t depth)
{
    const struct profile_location *place = &profile->locations.items[location];
    return depth < place->line_count
               ? &profile->lines.items[place->first_line + place->line_count - 1 - depth]
               : NULL;
}

static int64_t add_frame(struct firefox_writer *writer, struct firefox_thread *thread,
                         uint32_t location, uint32_t depth)
{
    const struct view *view = writer->view;
    const uint32_t *run = view->table.runs.items + view->table.starts[location];
    const struct frame *frame = view_frame(view, run[depth]);
    const struct frame *outer = view_frame(view, run[0]);
    int64_t resource =
        add_owned(writer, thread, &thread->resources, frame->binary, path_base(frame->binary));
    int64_t func[FUNC_COLUMNS] = {
        intern_add_text(&thread->strings, frame->name),
        resource != NONE ? resource : -1,
        *frame->source_file != '\0' ? intern_add_text(&thread->strings, frame->source_file) : NONE,
        frame->start_line > 0 ? frame->start_line : NONE,
    };
    /* Functions of one name are one, as in other reports. A line of another file is left out. */
    const struct profile_line *line = find_line(view->profile, location, depth);
    bool has_line =
        line != NULL && line->line > 0 &&
        view->profile->functions.items[line->function].file == writer->frame_files[run[depth]];
    int64_t row[FRAME_COLUMNS] = {
        intern_add(&thread->funcs, func, sizeof func),
        has_line ? line->line : NONE,
        depth,
        add_owned(writer, thread, &thread->symbols, outer->binary, outer->name),
    };
    return intern_add(&thread->frames, row, sizeof row);
}

static int64_t add_no_frames(struct firefox_thread *thread)
{
    int64_t func[FUNC_COLUMNS] = {intern_add_text(&thread->strings, "<no frames>"), -1, NONE, NONE};
    int64_t frame[FRAME_COLUMNS] = {intern_add(&thread->funcs, func, sizeof func), NONE, 0, NONE};
    int64_t row[STACK_COLUMNS] = {NONE, intern_add(&thread->frames, frame, sizeof frame)};
    return intern_add(&thread->stacks, row, sizeof row);
}

static int64_t add_stack(struct firefox_writer *writer, struct firefox_thread *thread,
                         uint32_t sample)
{
    struct map_entry *known = map_insert(&thread->stack_of_sample, sample);
    if (known->value != 0)
        return (int64_t)known->value - 1;
    const struct view *view = writer->view;
    int64_t stack = NONE;
    for (size_t left = view->profile->samples.items[sample].frame_count; left-- > 0;) {
        uint32_t location = profile_frames(view->profile, sample)[left];
        uint32_t first = view->table.starts[location];
        for (uint32_t run = first; run < view->table.starts[location + 1]; run++) {
            struct map_entry *frame = map_insert(&thread->frame_of_run, run);
            if (frame->value == 0)
                frame->value = add_frame(writer, thread, location, run - first) + 1;
            int64_t row[STACK_COLUMNS] = {stack, (int64_t)frame->value - 1};
            stack = intern_add(&thread->stacks, row, sizeof row);
        }
    }
    known->value = (stack != NONE ? stack : add_no_frames(thread)) + 1;
    return (int64_t)known->value - 1;
}

/* The viewer stretches a sample to its neighbours, so idle time gets an empty one at each end. */
static void add_samples(struct firefox_writer *writer, struct firefox_thread *thread,
                        const struct sample_track *track)
{
    int64_t period_ns = writer->tracks->period_ns;
    int64_t last_ns = 0;
    for (size_t i = 0; i < track->count; i++) {
        const struct timed_sample *each = &track->samples[i];
        int64_t start_ns = MAX(each->at_ns - each->cpu_ns, 0);
        if (track->tid != 0 && i > 0 && start_ns - last_ns > period_ns)
            VEC_PUSH(&thread->samples, {NONE, last_ns + period_ns, 0});
        if (track->tid != 0 && (i == 0 || start_ns - last_ns > period_ns))
            VEC_PUSH(&thread->samples, {NONE, start_ns, 0});
        last_ns = writer->tracks->times != NULL ? each->at_ns : (int64_t)i * NS_PER_MS;
        VEC_PUSH(&thread->samples,
                 {add_stack(writer, thread, each->sample), last_ns, each->cpu_ns});
    }
}

static void put_samples(struct firefox_writer *writer, const struct firefox_thread *thread,
                        bool has_times)
{
    struct json *json = &writer->json;
    begin_table(json, "samples", thread->samples.count);
    json_string(json, "weightType", writer->weight_type);
    json_begin_array(json, "stack");
    VEC_EACH (sample, &thread->samples)
        put_number(json, NULL, sample->stack);
    json_end_array(json);
    json_begin_array(json, "time");
    VEC_EACH (sample, &thread->samples)
        put_ms(json, NULL, sample->at_ns);
    json_end_array(json);
    json_begin_array(json, "weight");
    VEC_EACH (sample, &thread->samples) {
        if (writer->ns_per_unit != 0)
            put_ms(json, NULL,
                   profile_value_of(round((double)sample->value * writer->ns_per_unit)));
        else
            json_int(json, NULL, profile_value_of((double)sample->value * writer->weight_per_unit));
    }
    json_end_array(json);
    if (has_times) {
        json_begin_array(json, "threadCPUDelta");
        VEC_EACH (sample, &thread->samples)
            json_int(json, NULL, sample->value / 1000);
        json_end_array(json);
    }
    json_end_object(json);
}

static void put_tables(struct json *json, const struct firefox_thread *thread)
{
    const struct intern *rows = &thread->stacks;
    begin_table(json, "stackTable", intern_count(rows));
    put_column(json, "prefix", rows, STACK_PREFIX);
    put_column(json, "frame", rows, STACK_FRAME);
    put_same(json, "category", rows, "1");
    put_same(json, "subcategory", rows, "0");
    json_end_object(json);

    begin_table(json, "frameTable", intern_count(rows = &thread->frames));
    put_column(json, "func", rows, FRAME_FUNC);
    put_column(json, "line", rows, FRAME_LINE);
    put_column(json, "inlineDepth", rows, FRAME_DEPTH);
    put_column(json, "nativeSymbol", rows, FRAME_SYMBOL);
    put_same(json, "address", rows, "-1");
    put_same(json, "category", rows, "1");
    put_same(json, "subcategory", rows, "0");
    put_same(json, "innerWindowID", rows, "0");
    put_same(json, "implementation", rows, "null");
    put_same(json, "column", rows, "null");
    json_end_object(json);

    begin_table(json, "funcTable", intern_count(rows = &thread->funcs));
    put_column(json, "name", rows, FUNC_NAME);
    put_column(json, "resource", rows, FUNC_RESOURCE);
    put_column(json, "fileName", rows, FUNC_FILE);
    put_column(json, "lineNumber", rows, FUNC_LINE);
    put_same(json, "columnNumber", rows, "null");
    put_same(json, "isJS", rows, "false");
    put_same(json, "relevantForJS", rows, "false");
    json_end_object(json);

    begin_table(json, "resourceTable", intern_count(rows = &thread->resources));
    put_column(json, "lib", rows, OWNED_LIB);
    put_column(json, "name", rows, OWNED_NAME);
    put_same(json, "host", rows, "null");
    put_same(json, "type", rows, "1"); /* A library. */
    json_end_object(json);

    /* The viewer marks a frame as inlined only if it has the symbol that it is inlined into. */
    begin_table(json, "nativeSymbols", intern_count(rows = &thread->symbols));
    put_column(json, "libIndex", rows, OWNED_LIB);
    put_column(json, "name", rows, OWNED_NAME);
    put_same(json, "address", rows, "0");
    put_same(json, "functionSize", rows, "null");
    json_end_object(json);

    put_raw(json, "markers",
            "{\"length\":0,\"name\":[],\"startTime\":[],\"endTime\":[],\"phase\":[],"
            "\"category\":[],\"data\":[]}");
    json_begin_array(json, "stringArray");
    for (uint32_t string = 0; string < intern_count(&thread->strings); string++)
        json_string(json, NULL, intern_data(&thread->strings, string));
    json_end_array(json);
}

static void put_pid(struct json *json, int64_t pid)
{
    char *text = xasprintf("%" PRId64, pid);
    json_string(json, "pid", text);
    free(text);
}

static void put_thread(struct firefox_writer *writer, const struct sample_track *track)
{
    struct json *json = &writer->json;
    struct firefox_thread thread = {0};
    add_samples(writer, &thread, track);
    json_begin_object(json, NULL);
    json_string(json, "name", track->name);
    json_string(json, "processName", *track->process != '\0' ? track->process : track->name);
    json_string(json, "processType", "default");
    put_pid(json, track->pid);
    json_int(json, "tid", track->tid != 0 ? track->tid : -track->pid); /* Each must be unique. */
    json_bool(json, "isMainThread", track->tid == track->pid);
    json_int(json, "processStartupTime", 0);
    json_string(json, "processShutdownTime", NULL);
    json_int(json, "registerTime", 0);
    json_string(json, "unregisterTime", NULL);
    put_raw(json, "pausedRanges", "[]");
    put_samples(writer, &thread, track->tid != 0);
    put_tables(json, &thread);
    json_end_object(json);

    struct intern *tables[] = {&thread.strings, &thread.stacks,    &thread.frames,
                               &thread.funcs,   &thread.resources, &thread.symbols};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        intern_free(tables[i]);
    map_free(&thread.stack_of_sample);
    map_free(&thread.frame_of_run);
    VEC_FREE(&thread.samples);
}

static void put_meta(struct firefox_writer *writer)
{
    const struct sample_times *times = writer->tracks->times;
    struct json *json = &writer->json;
    json_begin_object(json, "meta");
    json_int(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_int(json, "version", GECKO_VERSION);
    json_string(json, "product", writer->tracks->title);
    json_string(json, "importedFrom", "Sonde");
    put_ms(json, "interval", times != NULL ? writer->tracks->period_ns : NS_PER_MS);
    put_ms(json, "startTime", writer->view->profile->time_ns);
    if (times != NULL) {
        json_int(json, "profilingStartTime", 0);
        put_ms(json, "profilingEndTime", times->range.to_ns - times->range.from_ns);
        put_raw(json, "sampleUnits",
                "{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"µs\"}");
    }
    json_int(json, "processType", 0);
    json_int(json, "stackwalk", 1);
    json_bool(json, "symbolicated", true);
    json_bool(json, "usesOnlyOneStackType", true);
    json_bool(json, "sourceCodeIsNotOnSearchfox", true);
    put_raw(json, "markerSchema", "[]");
    put_raw(json, "categories",
            "[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Native\",\"color\":\"blue\",\"subcategories\":[\"Other\"]}]");
    json_end_object(json);
}

static void put_libs(struct firefox_writer *writer)
{
    struct json *json = &writer->json;
    json_begin_array(json, "libs");
    for (uint32_t lib = 0; lib < intern_count(&writer->libs); lib++) {
        const char *path = intern_data(&writer->libs, lib);
        json_begin_object(json, NULL);
        json_string(json, "name", path_base(path));
        json_string(json, "path", path);
        json_string(json, "debugName", path_base(path));
        json_string(json, "debugPath", path);
        json_string(json, "breakpadId", "");
        json_string(json, "codeId", NULL);
        json_string(json, "arch", NULL);
        json_end_object(json);
    }
    json_end_array(json);
}

/* A counter belongs to one process, and the curves are of all together. The viewer labels a counter
 * by its category, and only the live heap has one that fits. */
static void put_heap_counter(struct firefox_writer *writer)
{
    const struct sample_times *times = writer->tracks->times;
    if (times == NULL || times->curves.count == 0 || !writer->tracks->is_one_process)
        return;
    struct json *json = &writer->json;
    json_begin_array(json, "counters");
    json_begin_object(json, NULL);
    json_string(json, "name", "malloc");
    json_string(json, "category", "Memory");
    json_string(json, "description", "Live heap");
    put_pid(json, writer->tracks->tracks.items[0].pid);
    json_int(json, "mainThreadIndex", 0);
    begin_table(json, "samples", times->curves.count + 1);
    json_begin_array(json, "time");
    json_int(json, NULL, 0);
    VEC_EACH (point, &times->curves)
        put_ms(json, NULL, MIN(point->to_ns, times->range.to_ns) - times->range.from_ns);
    json_end_array(json);
    json_begin_array(json, "count"); /* Changes. The viewer ignores the first. */
    json_int(json, NULL, 0);
    uint64_t level = 0;
    VEC_EACH (point, &times->curves) {
        json_int(json, NULL, (int64_t)(point->values[CURVE_HEAP] - level));
        level = point->values[CURVE_HEAP];
    }
    json_end_array(json);
    json_end_object(json);
    json_end_object(json);
    json_end_array(json);
}

/* Backwards, so that the first place wins, as it does in the view. */
static uint32_t *find_frame_files(const struct view *view)
{
    uint32_t *files = xcalloc(view->table.frames.count + 1, sizeof *files);
    for (size_t location = view->profile->locations.count; location-- > 0;) {
        uint32_t first = view->table.starts[location];
        for (uint32_t run = view->table.starts[location + 1]; run-- > first;) {
            const struct profile_line *line = find_line(view->profile, location, run - first);
            files[view->table.runs.items[run]] =
                line != NULL ? view->profile->functions.items[line->function].file : 0;
        }
    }
    return files;
}

void firefox_write(const struct sample_tracks *tracks, struct buffer *out)
{
    const struct view *view = tracks->view;
    double bytes_per_unit = unit_ratio(view->unit, "bytes");
    struct firefox_writer writer = {tracks,
                                    view,
                                    .json = {.out = out},
                                    .frame_files = find_frame_files(view),
                                    .ns_per_unit = unit_ratio(view->unit, "nanoseconds"),
                                    .weight_per_unit = bytes_per_unit != 0 ? bytes_per_unit : 1};
    writer.weight_type = writer.ns_per_unit != 0 ? "tracing-ms"
                         : bytes_per_unit != 0   ? "bytes"
                                                 : "samples";
    json_begin_object(&writer.json, NULL);
    put_meta(&writer);
    json_begin_array(&writer.json, "threads");
    VEC_EACH (track, &tracks->tracks)
        put_thread(&writer, track);
    json_end_array(&writer.json);
    put_libs(&writer);
    put_heap_counter(&writer);
    put_raw(&writer.json, "pages", "[]");
    json_end_object(&writer.json);
    buffer_putc(out, '\n');
    intern_free(&writer.libs);
    free(writer.frame_files);
}
