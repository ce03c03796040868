/* speedscope's file format: a "sampled" profile for each track. That has weights but no times, so
 * a sample is placed by the weights before it, and idle time is a sample with an empty stack. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "profile/units.h"
#include "report/timed/tracks.h"

#define IDLE UINT32_MAX

struct speedscope_span {
    int64_t weight;
    uint32_t sample; /* Or IDLE. */
};

typedef VEC(struct speedscope_span) speedscope_spans;

struct speedscope_writer {
    const struct sample_tracks *tracks;
    struct json json;
    const char *unit;
    int64_t factor;
    uint32_t *numbers;    /* For each frame of the view, its index in the file plus 1. */
    VEC(uint32_t) frames; /* Only those in use, so that nothing stays of what was filtered. */
};

static void choose_unit(struct speedscope_writer *writer)
{
    static const char *const units[] = {"seconds", "milliseconds", "microseconds", "nanoseconds",
                                        "bytes"};
    writer->unit = "none";
    writer->factor = 1;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double ratio = unit_ratio(writer->tracks->view->unit, units[i]);
        if (ratio > 0.999) {
            writer->unit = units[i];
            writer->factor = (int64_t)(ratio + 0.5);
            return;
        }
    }
}

/* A sample stands for the time before it. Samples come on the kernel's ticks, so a gap of less
 * than half a period is no idleness: it is left until it has grown. */
static int64_t place_samples(const struct speedscope_writer *writer,
                             const struct sample_track *track, speedscope_spans *spans)
{
    int64_t end = 0;
    for (const struct timed_sample *each = track->samples; each < track->samples + track->count;
         each++) {
        int64_t weight = writer->factor == 1
                             ? each->cpu_ns
                             : profile_value_of((double)each->cpu_ns * (double)writer->factor);
        if (track->tid != 0 &&
            each->at_ns - weight > view_add(end, writer->tracks->period_ns / 2)) {
            VEC_PUSH(spans, {each->at_ns - weight - end, IDLE});
            end = each->at_ns - weight;
        }
        if (spans->count == 0 || spans->items[spans->count - 1].sample != each->sample)
            VEC_PUSH(spans, {0, each->sample});
        int64_t *last = &spans->items[spans->count - 1].weight;
        *last = view_add(*last, weight);
        end = view_add(end, weight);
    }
    return end;
}

static void put_stack(struct speedscope_writer *writer, uint32_t sample)
{
    const struct view *view = writer->tracks->view;
    json_begin_array(&writer->json, NULL);
    struct stack_walk walk = sample != IDLE ? view_walk(view, sample) : (struct stack_walk){0};
    /* The last number is for a sample without frames, which would pass for idle time. */
    bool is_empty = sample != IDLE && walk.left == 0;
    for (walk.frame = view->table.frames.count; is_empty || view_step(view, &walk);
         is_empty = false) {
        if (writer->numbers[walk.frame] == 0) {
            VEC_PUSH(&writer->frames, walk.frame);
            writer->numbers[walk.frame] = writer->frames.count;
        }
        json_int(&writer->json, NULL, writer->numbers[walk.frame] - 1);
    }
    json_end_array(&writer->json);
}

static void put_track(struct speedscope_writer *writer, const struct sample_track *track)
{
    struct json *json = &writer->json;
    const struct sample_times *times = writer->tracks->times;
    speedscope_spans spans = {0};
    int64_t end = place_samples(writer, track, &spans);
    struct buffer name = {0};
    if (track->pid != 0)
        buffer_printf(&name, "%s %" PRId64 ": ", track->process, track->pid);
    buffer_puts(&name, track->name);
    if (track->tid != 0)
        buffer_printf(&name, " %" PRIu32, track->tid);
    json_begin_object(json, NULL);
    json_string(json, "type", "sampled");
    json_string(json, "name", buffer_text(&name));
    json_string(json, "unit", writer->unit);
    json_int(json, "startValue", 0);
    json_int(json, "endValue",
             track->tid != 0 ? MAX(end, times->range.to_ns - times->range.from_ns) : end);
    json_begin_array(json, "samples");
    VEC_EACH (span, &spans)
        put_stack(writer, span->sample);
    json_end_array(json);
    json_begin_array(json, "weights");
    VEC_EACH (span, &spans)
        json_int(json, NULL, span->weight);
    json_end_array(json);
    json_end_object(json);
    buffer_free(&name);
    VEC_FREE(&spans);
}

static void put_frames(struct speedscope_writer *writer)
{
    static const struct frame none = {.name = "<no frames>", .source_file = "", .binary = ""};
    const struct view *view = writer->tracks->view;
    struct json *json = &writer->json;
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    VEC_EACH (index, &writer->frames) {
        const struct frame *frame =
            *index < view->table.frames.count ? view_frame(view, *index) : &none;
        int32_t line = frame->line != 0 ? frame->line : frame->start_line;
        bool has_source = *frame->source_file != '\0';
        json_begin_object(json, NULL);
        json_string(json, "name", frame->name);
        if (has_source || *frame->binary != '\0')
            json_string(json, "file", has_source ? frame->source_file : frame->binary);
        if (has_source && (line > 0 || frame->source_line > 0))
            json_int(json, "line", line > 0 ? line : frame->source_line);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

bool speedscope_write(const struct sample_tracks *tracks, struct buffer *out, struct error *err)
{
    VEC_EACH (sample, &tracks->storage)
        if (sample->cpu_ns < 0)
            return error_set(err, "speedscope cannot show the negative values of a difference; "
                                  "use --format firefox, or `sonde diff`");
    struct speedscope_writer writer = {tracks, .json = {.out = out}};
    struct json *json = &writer.json;
    writer.numbers = xcalloc(tracks->view->table.frames.count + 1, sizeof *writer.numbers);
    choose_unit(&writer);
    const struct sample_track *busiest = tracks->tracks.items;
    VEC_EACH (track, &tracks->tracks)
        busiest = track->total > busiest->total ? track : busiest;
    json_begin_object(json, NULL);
    json_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(json, "exporter", "sonde");
    json_string(json, "name", tracks->title);
    json_int(json, "activeProfileIndex", busiest - tracks->tracks.items);
    json_begin_array(json, "profiles");
    VEC_EACH (track, &tracks->tracks)
        put_track(&writer, track);
    json_end_array(json);
    put_frames(&writer);
    json_end_object(json);
    buffer_putc(out, '\n');
    VEC_FREE(&writer.frames);
    free(writer.numbers);
    return true;
}
