/* Where CPU time and memory went. */
#include "report/findings/findings_builder.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

enum { FEW_SAMPLES = 10, SMALLEST_GAP = 32 << 20 };

static const struct ranking_request all_samples;

static void put_sampled_against_actual(struct buffer *text, const struct metadata *metadata,
                                       int64_t total)
{
    /* A window, or one process of several: the metadata describes more than this profile. */
    if (llabs(total - metadata->cpu_sampled_ns) > metadata->cpu_sampled_ns / 100)
        buffer_printf(text, " here; over the whole recording, %s sampled",
                      text_duration(metadata->cpu_sampled_ns).text);
    buffer_printf(text, " of %s actually used", text_duration(metadata->cpu_actual_ns).text);
    if (metadata->cpu_sampled_ns > 0)
        buffer_printf(text, " (%s)",
                      finding_share(metadata->cpu_sampled_ns, metadata->cpu_actual_ns).text);
    else if (metadata->cpu_hz > 0 && metadata->unseen.lines.count == 0 &&
             metadata->cpu_actual_ns < FEW_SAMPLES * NS_PER_S / metadata->cpu_hz)
        buffer_printf(text, ", which is too little for %" PRId64 " Hz", metadata->cpu_hz);
    if (metadata->cpu_hz_reached > 0)
        buffer_printf(text, ", at %" PRId64 " Hz", metadata->cpu_hz_reached);
    if (metadata->cpu_truncated_ns > 0)
        buffer_printf(text, "; %s of stacks truncated",
                      finding_share(metadata->cpu_truncated_ns, metadata->cpu_sampled_ns).text);
}

void findings_add_cpu(struct findings_builder *builder, struct named_profile cpu)
{
    struct view view;
    if (!findings_open_view(builder, cpu, "cpu", &view))
        return;
    struct finding result = finding_result(builder, cpu, &view, all_samples);
    struct buffer text = {0};
    buffer_printf(&text, "%s sampled",
                  result.rows.total > 0 ? finding_amount(result.rows.total, view.unit).text
                                        : "nothing");
    if (builder->metadata.cpu_actual_ns > 0)
        put_sampled_against_actual(&text, &builder->metadata, result.rows.total);
    findings_add_result(builder, result, "cpu", "CPU", &text);
    findings_explain_flat(builder, cpu, &view, result);
    findings_add_titles(builder, &view, result);
    findings_note_generated(builder, &view);
    view_close(&view);
}

/* Starts a result on bytes. False if the profile has no such type. */
static bool begin_memory(struct findings_builder *builder, struct named_profile input,
                         const char *type, struct finding *result, struct buffer *text)
{
    struct view view;
    bool may_be_unseen = builder->metadata.unseen.lines.count > 0;
    if (findings_was_off(builder, input, may_be_unseen ? 0 : builder->metadata.heap_rate) ||
        !findings_open_view(builder, input, type, &view))
        return false;
    *result = finding_result(builder, input, &view, all_samples);
    bool is_estimate = builder->metadata.heap_rate > 1;
    if (is_estimate && result->rows.total == 0)
        buffer_puts(text, "nothing sampled");
    else
        buffer_printf(text, "%s%s", is_estimate ? "about " : "",
                      finding_amount(result->rows.total, view.unit).text);
    if (findings_miss_heap(builder))
        buffer_puts(text, " (only the part seen)");
    view_close(&view);
    return true;
}

/* The files count what processes left in their last seconds as live, though it never was at once.
 */
static bool sums_ended_processes(const struct metadata *metadata, const struct profile *heap,
                                 int64_t total)
{
    VEC_EACH (comment, &heap->comments)
        if (strstr(profile_text(heap, *comment), "left by several processes") != NULL)
            return true;
    return metadata->processes > 1 && metadata->heap_peak_bytes > 0 &&
           total > metadata->heap_peak_bytes;
}

/* Resident memory far below the heap reads like a mistake, unless it is explained. For a tree, the
 * table has the better figure, in which forks' pages count once. */
static void put_resident(const struct findings_builder *builder, struct buffer *text,
                         const char *words, int64_t resident, int64_t heap)
{
    if (resident <= 0 ||
        (builder->metadata.processes > 1 && findings_find(builder->findings, "memory") != NULL))
        return;
    buffer_printf(text, "; resident memory %s%s", words, text_bytes(resident).text);
    if (heap / 2 > resident && heap - resident > SMALLEST_GAP)
        buffer_puts(text, ", without untouched pages");
}

void findings_add_live_heap(struct findings_builder *builder, struct named_profile heap)
{
    const struct metadata *metadata = &builder->metadata;
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(builder, heap, "inuse_space", &result, &text))
        return;
    if (builder->recording_count <= 1 &&
        sums_ended_processes(metadata, heap.profile, result.rows.total)) {
        buffer_puts(&text, ", the sum of what processes left as they ended");
    } else {
        if (metadata->ending != METADATA_RUNNING && metadata->live_processes == 0 &&
            result.rows.total > 0)
            buffer_puts(&text, " at the end");
        put_resident(builder, &text, "", metadata->resident_bytes,
                     MIN(result.rows.total, metadata->resident_heap_bytes));
    }
    if (metadata->cgroup_limit_bytes > 0)
        buffer_printf(&text, "; cgroup limit %s", text_bytes(metadata->cgroup_limit_bytes).text);
    findings_add_result(builder, result, "heap", "Live heap", &text);
}

void findings_add_peak_heap(struct findings_builder *builder, struct named_profile peak)
{
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(builder, peak, "inuse_space", &result, &text))
        return;
    put_resident(builder, &text, "peaked at ", builder->metadata.resident_peak_bytes,
                 result.rows.total);
    if (result.rows.total > 0)
        findings_add_result(builder, result, "peak", "Peak heap", &text);
    buffer_free(&text);
}

void findings_add_allocations(struct findings_builder *builder, struct named_profile heap)
{
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(builder, heap, "alloc_space", &result, &text))
        return;
    if (result.rows.total > 0)
        buffer_puts(&text, " in all");
    int64_t rate = builder->metadata.heap_rate;
    if (rate > 1 && result.rows.total / FEW_SAMPLES < rate && !findings_miss_heap(builder))
        buffer_printf(&text, "; few samples at one per %s, so try --heap-rate 1 (exact)",
                      text_bytes(rate).text);
    findings_add_result(builder, result, "allocs", "Allocated", &text);
}

void findings_add_plain(struct findings_builder *builder, struct named_profile input,
                        const char *id, const char *title)
{
    struct view view;
    if (!findings_open_view(builder, input, NULL, &view))
        return;
    struct finding result =
        finding_result(builder, input, &view, (struct ranking_request){.reason_label = "state"});
    struct buffer text = {0};
    buffer_printf(&text, "%s in all", finding_amount(result.rows.total, view.unit).text);
    if (*view.type != '\0' && strcmp(view.type, id) != 0)
        buffer_printf(&text, " (%s)", view.type);
    findings_add_result(builder, result, id, title, &text);
    if (strcmp(id, "profile") == 0)
        findings_explain_flat(builder, input, &view, result);
    view_close(&view);
}
