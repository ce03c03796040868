/* What the history adds: the worst episode, and where the heap is going. */
#include "report/findings/findings_builder.h"

#include <string.h>

#include "report/history/episodes.h"
#include "report/history/heap_trend.h"

/* A shorter run has neither, so its history is not even opened. */
#define SHORTEST_RUN_NS (3 * NS_PER_S)

static void insert(struct findings *findings, size_t at, struct finding finding)
{
    VEC_PUSH(&findings->all, finding);
    struct finding *items = findings->all.items;
    memmove(items + at + 1, items + at, (findings->all.count - 1 - at) * sizeof *items);
    items[at] = finding;
}

static void add_episode(struct findings_builder *builder, const struct history *history,
                        const struct episodes *episodes)
{
    struct findings *findings = builder->findings;
    struct buffer text = {0};
    episode_put_summary(&text, history, episodes->all.items);
    buffer_puts(&text, "; see `");
    episode_put_command(&text, episodes->all.items, builder->options->history_source);
    buffer_putc(&text, '`');
    if (episodes->all.count > 1)
        buffer_printf(&text, ", and %zu more in `sonde history`", episodes->all.count - 1);
    size_t at = 0;
    while (at < findings->all.count && findings->all.items[at].level == FINDING_ALERT)
        at++;
    insert(findings, at,
           (struct finding){"episode", FINDING_ALERT, "Episode",
                            .text = finding_text(builder, "%s", buffer_text(&text))});
    buffer_free(&text);
}

static void add_trend(struct findings_builder *builder, const struct heap_trend *trend)
{
    struct findings *findings = builder->findings;
    const struct finding *found = findings_find(findings, "heap");
    if (found == NULL || trend->course == HEAP_UNREMARKABLE)
        return;
    size_t at = found - findings->all.items;
    struct finding *heap = &findings->all.items[at];
    struct buffer text = {0};
    heap_trend_put_text(&text, trend);
    if (trend->course == HEAP_GROWING) {
        struct finding growth = *heap;
        growth.id = "heap-growth";
        growth.title = "Heap growth";
        growth.text = finding_text(builder, "the heap %s", buffer_text(&text));
        growth.rows = (struct finding_rows){.total = trend->grown_bytes};
        growth.folded = 0;
        insert(findings, at, growth);
    } else {
        heap->text = finding_text(builder, "%s; the heap %s", heap->text, buffer_text(&text));
    }
    buffer_free(&text);
}

void findings_add_history(struct findings_builder *builder, void *context)
{
    const struct metadata *metadata = &builder->metadata;
    if (builder->options->open_history == NULL ||
        (metadata->duration_ns < SHORTEST_RUN_NS && metadata->range_to_ns == 0))
        return;
    struct history_range range;
    struct history *history = builder->options->open_history(context, &range);
    if (history == NULL)
        return;
    struct episodes episodes = {0};
    struct heap_trend trend;
    struct error err;
    if (episodes_find(history, range, &episodes, &err) &&
        heap_trend_find(history, range, &trend, &episodes.storage, &err)) {
        if (episodes.all.count > 0)
            add_episode(builder, history, &episodes);
        add_trend(builder, &trend);
    } else {
        findings_add_remark(builder, FINDING_NOTE, "dropped", "Incomplete", "%s", err.message);
    }
    episodes_free(&episodes);
    history_close(history);
}
