/* Where CPU time and memory went. */
#include "report/findings/draft.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

enum { FEW_SAMPLES = 10, SMALLEST_GAP = 32 << 20 };

static const struct ranking_request all_samples;

static void put_sampled_against_actual(struct buffer *text, const struct facts *facts,
                                       int64_t total)
{
    /* A window, or one process of several: the facts describe more than this profile. */
    if (llabs(total - facts->cpu_sampled_ns) > facts->cpu_sampled_ns / 100)
        buffer_printf(text, " here; over the whole recording, %s sampled",
                      text_duration(facts->cpu_sampled_ns).text);
    buffer_printf(text, " of %s actually used", text_duration(facts->cpu_actual_ns).text);
    if (facts->cpu_sampled_ns > 0)
        buffer_printf(text, " (%s)", draft_share(facts->cpu_sampled_ns, facts->cpu_actual_ns).text);
    else if (facts->cpu_hz > 0 && facts->unseen.lines.count == 0 &&
             facts->cpu_actual_ns < FEW_SAMPLES * NS_PER_S / facts->cpu_hz)
        buffer_printf(text, ", which is too little for %" PRId64 " Hz", facts->cpu_hz);
    if (facts->cpu_hz_reached > 0)
        buffer_printf(text, ", at %" PRId64 " Hz", facts->cpu_hz_reached);
    if (facts->cpu_truncated_ns > 0)
        buffer_printf(text, "; %s of stacks truncated",
                      draft_share(facts->cpu_truncated_ns, facts->cpu_sampled_ns).text);
}

void draft_cpu(struct draft *draft, struct evidence cpu)
{
    struct view view;
    if (!draft_open(draft, cpu, "cpu", &view))
        return;
    struct finding result = draft_result(draft, cpu, &view, all_samples);
    struct buffer text = {0};
    buffer_printf(&text, "%s sampled",
                  result.rows.total > 0 ? draft_amount(result.rows.total, view.unit).text
                                        : "nothing");
    if (draft->facts.cpu_actual_ns > 0)
        put_sampled_against_actual(&text, &draft->facts, result.rows.total);
    draft_add(draft, result, "cpu", "CPU", &text);
    view_close(&view);
}

/* Starts a result on bytes. False if the evidence has no such type. */
static bool begin_memory(struct draft *draft, struct evidence evidence, const char *type,
                         struct finding *result, struct buffer *text)
{
    struct view view;
    bool may_be_unseen = draft->facts.unseen.lines.count > 0;
    if (draft_was_off(draft, evidence, may_be_unseen ? 0 : draft->facts.heap_rate) ||
        !draft_open(draft, evidence, type, &view))
        return false;
    *result = draft_result(draft, evidence, &view, all_samples);
    bool is_estimate = draft->facts.heap_rate > 1;
    if (is_estimate && result->rows.total == 0)
        buffer_puts(text, "nothing sampled");
    else
        buffer_printf(text, "%s%s", is_estimate ? "about " : "",
                      draft_amount(result->rows.total, view.unit).text);
    view_close(&view);
    return true;
}

/* The files count what processes left in their last seconds as live, though it never was at once.
 */
static bool sums_ended_processes(const struct facts *facts, const struct profile *heap,
                                 int64_t total)
{
    VEC_EACH (comment, &heap->comments)
        if (strstr(profile_text(heap, *comment), "left by several processes") != NULL)
            return true;
    return facts->processes > 1 && facts->heap_peak_bytes > 0 && total > facts->heap_peak_bytes;
}

/* Resident memory far below the heap reads like a mistake, unless it is explained. */
static void put_resident(struct buffer *text, const char *words, int64_t resident, int64_t heap)
{
    if (resident <= 0)
        return;
    buffer_printf(text, "; resident memory %s%s", words, text_bytes(resident).text);
    if (heap / 2 > resident && heap - resident > SMALLEST_GAP)
        buffer_puts(text, ", without untouched pages");
}

void draft_live_heap(struct draft *draft, struct evidence heap)
{
    const struct facts *facts = &draft->facts;
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(draft, heap, "inuse_space", &result, &text))
        return;
    if (draft->recording_count <= 1 &&
        sums_ended_processes(facts, heap.profile, result.rows.total)) {
        buffer_puts(&text, ", the sum of what processes left as they ended");
    } else {
        if (facts->ending != FACTS_RUNNING && facts->live_processes == 0 && result.rows.total > 0)
            buffer_puts(&text, " at the end");
        put_resident(&text, "", facts->resident_bytes,
                     MIN(result.rows.total, facts->resident_heap_bytes));
    }
    if (facts->cgroup_limit_bytes > 0)
        buffer_printf(&text, "; cgroup limit %s", text_bytes(facts->cgroup_limit_bytes).text);
    draft_add(draft, result, "heap", "Live heap", &text);
}

void draft_peak_heap(struct draft *draft, struct evidence peak)
{
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(draft, peak, "inuse_space", &result, &text))
        return;
    put_resident(&text, "peaked at ", draft->facts.resident_peak_bytes, result.rows.total);
    if (result.rows.total > 0)
        draft_add(draft, result, "peak", "Peak heap", &text);
    buffer_free(&text);
}

void draft_allocations(struct draft *draft, struct evidence heap)
{
    struct finding result;
    struct buffer text = {0};
    if (!begin_memory(draft, heap, "alloc_space", &result, &text))
        return;
    if (result.rows.total > 0)
        buffer_puts(&text, " in all");
    int64_t rate = draft->facts.heap_rate;
    if (rate > 1 && result.rows.total / FEW_SAMPLES < rate)
        buffer_printf(&text, "; few samples at one per %s, so try --heap-rate 1 (exact)",
                      text_bytes(rate).text);
    draft_add(draft, result, "allocs", "Allocated", &text);
}

void draft_plain(struct draft *draft, struct evidence evidence, const char *id, const char *title)
{
    struct view view;
    if (!draft_open(draft, evidence, NULL, &view))
        return;
    struct finding result =
        draft_result(draft, evidence, &view, (struct ranking_request){.reason_label = "state"});
    struct buffer text = {0};
    buffer_printf(&text, "%s in all", draft_amount(result.rows.total, view.unit).text);
    if (*view.type != '\0' && strcmp(view.type, id) != 0)
        buffer_printf(&text, " (%s)", view.type);
    draft_add(draft, result, id, title, &text);
    view_close(&view);
}
