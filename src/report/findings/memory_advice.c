/* Says what an allocator's kept memory is, what would return it, and what could not be split. */
#include <string.h>

#include "base/text.h"
#include "report/findings/memory_table.h"
#include "report/view.h"

enum { SMALLEST_NOTABLE = 4 << 20, PINS_NAMED = 3 };

static const char *keep(struct memory_table *table, struct buffer *text)
{
    const char *kept = arena_copy(&table->storage, buffer_text(text), text->size);
    buffer_free(text);
    return kept;
}

static const char *remedy_for(enum malloc_id id, enum kept_kind kind)
{
    return kind == KEPT_FREE || kind == KEPT_UNSORTED ? malloc_spec(id).setting
           : kind == KEPT_CACHED                      ? "GLIBC_TUNABLES=glibc.malloc.mxfast=0"
           : kind == KEPT_HOLES                       ? "malloc_trim(0)"
                                                      : NULL;
}

static void put_kind(struct buffer *text, enum malloc_id id, enum kept_kind kind, int64_t bytes)
{
    const char *remedy = remedy_for(id, kind);
    buffer_printf(text, " %s is %s", text_bytes(bytes).text, kept_name(kind));
    if (kind == KEPT_HOLES)
        buffer_printf(text,
                      ", which a call of `%s` returns; if the freed blocks were of 64 KiB or "
                      "more, so does `MALLOC_MMAP_THRESHOLD_=65536`",
                      remedy);
    else if (kind == KEPT_GAPS)
        buffer_puts(text, ", which no setting returns: allocate the blocks that stay apart from "
                          "those that go");
    else if (kind == KEPT_OVERHEAD)
        buffer_puts(text, ", which fewer and larger blocks would save");
    else if (kind == KEPT_UNSORTED)
        buffer_puts(text, ". That is an estimate, since its lists were not read, and does not "
                          "tell fragmentation from free pages");
    if (remedy != NULL && kind != KEPT_HOLES)
        buffer_printf(text, kind == KEPT_UNSORTED ? "; `%s` returns those" : ", which `%s` returns",
                      remedy);
    if (remedy != NULL && id == MALLOC_JEMALLOC)
        buffer_puts(text, " (JE_MALLOC_CONF or _RJEM_MALLOC_CONF in a build with a prefix)");
    buffer_putc(text, '.');
}

static void put_pins(struct buffer *text, const struct allocator_account *account, bool has_agent)
{
    const struct finding_rows *pins = &account->pins;
    int64_t scattered = view_add(account->kinds[KEPT_HOLES], account->kinds[KEPT_GAPS]);
    if (pins->count > 0)
        buffer_printf(text, " About %s of blocks pin %s, from ",
                      text_bytes(account->pinning_bytes).text, text_bytes(pins->total).text);
    for (size_t i = 0; i < pins->count && i < PINS_NAMED; i++)
        if (i == 0 || pins->items[i].value >= pins->total / 10)
            buffer_printf(text, "%s%s (%s)", i > 0 ? ", " : "", pins->items[i].function,
                          text_bytes(pins->items[i].value).text);
    buffer_puts(text, pins->count > 0 ? "." : "");
    if (pins->total < scattered / 4)
        buffer_puts(text, has_agent ? " The blocks that pin most of it are in no sample: they are "
                                      "few, so try a lower `--heap-rate`, or are freed ones in a "
                                      "thread's cache."
                                    : " Under `sonde run`, the blocks that pin it are named.");
}

static void advise(struct memory_table *table, struct memory_moment *moment, enum malloc_id id)
{
    struct allocator_account *account = &moment->allocators[id];
    const int64_t *kinds = account->kinds;
    account->is_fragmented = view_add(kinds[KEPT_HOLES], kinds[KEPT_GAPS]) > account->bytes / 2;
    account->is_notable =
        account->bytes >= SMALLEST_NOTABLE && account->bytes >= moment->resident_bytes / 10;
    struct buffer text = {0};
    buffer_printf(&text, "%s keeps %s beside the live blocks.%s", malloc_spec(id).name,
                  text_bytes(account->bytes).text,
                  account->is_fragmented                      ? " That is fragmentation."
                  : kinds[KEPT_UNSORTED] > account->bytes / 2 ? ""
                                                              : " That is not fragmentation.");
    bool is_told[KEPT_COUNT] = {0};
    for (int turn = 0; turn < KEPT_COUNT; turn++) {
        int largest = -1;
        for (int kind = 0; kind < KEPT_COUNT; kind++)
            largest =
                !is_told[kind] && (largest < 0 || kinds[kind] > kinds[largest]) ? kind : largest;
        if (kinds[largest] < account->bytes / 10 || kinds[largest] == 0)
            break;
        is_told[largest] = true;
        put_kind(&text, id, largest, kinds[largest]);
        account->remedy = account->remedy != NULL ? account->remedy : remedy_for(id, largest);
    }
    /* Python's sampled objects are not in its pools. */
    if (account->is_fragmented && id != MALLOC_PYTHON)
        put_pins(&text, account, table->metadata.heap_rate > 0);
    account->text = keep(table, &text);
}

static bool has_reason(const struct finding_rows *unknown, const char *word)
{
    for (size_t i = 0; i < unknown->count; i++)
        if (strstr(unknown->items[i].function, word) != NULL)
            return true;
    return false;
}

static void note_unknown(struct memory_table *table, struct memory_moment *moment)
{
    const struct finding_rows *unknown = &moment->parts[PART_UNKNOWN];
    if (unknown->count == 0 || unknown->total < moment->resident_bytes / 50)
        return;
    const char *reason = unknown->items[0].function;
    struct buffer text = {0};
    buffer_printf(&text, "%s could not be split.", text_bytes(unknown->total).text);
    if (has_reason(unknown, "ptrace") || has_reason(unknown, "root"))
        buffer_puts(&text, " Sonde can read more as root.");
    else if (strstr(reason, "agent") != NULL)
        buffer_puts(&text, " Who mapped it, and whether it is an allocator's, shows only if the "
                           "program is started under `sonde run`.");
    else if (strstr(reason, "allocator") != NULL)
        buffer_puts(&text, " That allocator's lists could not be read, so only sampling its blocks "
                           "from the start, under `sonde run`, would tell.");
    else if (strstr(reason, "mmap") != NULL)
        buffer_puts(&text, " Go's runtime, the loader and static programs map memory so.");
    VEC_PUSH(&moment->notes, keep(table, &text));
}

void memory_moment_advise(struct memory_table *table, struct memory_moment *moment)
{
    for (int id = 0; id < MALLOC_COUNT; id++)
        if (moment->allocators[id].bytes > 0)
            advise(table, moment, id);
    note_unknown(table, moment);
}
