#include "profile/formats/write.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "profile/formats/named_frames.h"

/* A line's own cost when `is_call` is 0; otherwise the cost of what it calls. */
struct cost_key {
    struct named_frame caller, callee;
    uint32_t is_call;
};

struct cost {
    struct cost_key key;
    int64_t value;
    size_t last_sample; /* Plus one. Recursion counts once in a sample. */
};

struct call_graph {
    struct named_frames named;
    struct intern keys;
    VEC(struct cost) costs;
};

enum name_kind { OBJECT_NAME = 1, FILE_NAME = 2, FUNCTION_NAME = 4 };

static bool same_function(const struct named_frame *a, const struct named_frame *b)
{
    return a->name == b->name && a->file == b->file && a->object == b->object;
}

static void add_cost(struct call_graph *graph, struct cost_key key, size_t sample, int64_t value)
{
    key.callee.line = 0;
    uint32_t id = intern_add(&graph->keys, &key, sizeof key);
    if (id == graph->costs.count)
        VEC_PUSH(&graph->costs, {.key = key});
    struct cost *cost = &graph->costs.items[id];
    if (cost->last_sample != sample + 1)
        cost->value = profile_value_sum(cost->value, value);
    cost->last_sample = sample + 1;
}

static void add_sample(struct call_graph *graph, size_t sample, int64_t value)
{
    const struct named_frame *stack = graph->named.stack.items;
    add_cost(graph, (struct cost_key){.caller = stack[0]}, sample, value);
    for (size_t i = 1; i < graph->named.stack.count; i++)
        if (!same_function(&stack[i], &stack[i - 1]))
            add_cost(graph, (struct cost_key){stack[i], stack[i - 1], 1}, sample, value);
}

/* Any order will do that keeps each function's costs together. */
static int compare_costs(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct cost_key));
}

/* Spells a name out the first time, and gives its number from then on. */
static void put_name(struct buffer *out, const char *field, const struct intern *texts, uint32_t id,
                     uint8_t *spelled, enum name_kind kind)
{
    const char *text = intern_data(texts, id);
    buffer_printf(out, "%s=(%" PRIu32 ")", field, id + 1);
    if (!(spelled[id] & kind))
        buffer_printf(out, " %s", *text ? text : "???");
    spelled[id] |= kind;
    buffer_putc(out, '\n');
}

static void put_costs(const struct call_graph *graph, struct buffer *out)
{
    const struct intern *texts = &graph->named.texts;
    uint8_t *spelled = xcalloc(intern_count(texts), sizeof *spelled);
    VEC_EACH (cost, &graph->costs) {
        const struct cost_key *key = &cost->key;
        if (cost == graph->costs.items || !same_function(&key->caller, &cost[-1].key.caller)) {
            buffer_putc(out, '\n');
            put_name(out, "ob", texts, key->caller.object, spelled, OBJECT_NAME);
            put_name(out, "fl", texts, key->caller.file, spelled, FILE_NAME);
            put_name(out, "fn", texts, key->caller.name, spelled, FUNCTION_NAME);
        }
        if (key->is_call) {
            put_name(out, "cob", texts, key->callee.object, spelled, OBJECT_NAME);
            put_name(out, "cfl", texts, key->callee.file, spelled, FILE_NAME);
            put_name(out, "cfn", texts, key->callee.name, spelled, FUNCTION_NAME);
            /* Samples do not count calls, but readers take a count of 0 for no call at all. */
            buffer_puts(out, "calls=1 0\n");
        }
        buffer_printf(out, "%" PRId32 " %" PRId64 "\n", key->caller.line > 0 ? key->caller.line : 0,
                      cost->value);
    }
    free(spelled);
}

static void put_word(struct buffer *out, const char *text)
{
    for (; *text != '\0'; text++)
        buffer_putc(out, isalnum((unsigned char)*text) ? *text : '_');
}

void callgrind_write(const struct profile *profile, size_t index, struct buffer *out)
{
    struct call_graph graph = {0};
    int64_t total = 0;
    named_frames_init(&graph.named, profile, text_put_printable);
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t value = profile_values(profile, sample)[index];
        if (value == 0)
            continue;
        named_frames_expand(&graph.named, profile, sample);
        add_sample(&graph, sample, value);
        total = profile_value_sum(total, value);
    }
    VEC_SORT(&graph.costs, compare_costs);

    buffer_puts(out, "# callgrind format\nversion: 1\ncreator: sonde\npositions: line\nevents: ");
    put_word(out, profile_text(profile, profile->sample_types.items[index].type));
    buffer_putc(out, '(');
    put_word(out, profile_text(profile, profile->sample_types.items[index].unit));
    buffer_printf(out, ")\nsummary: %" PRId64 "\n", total);
    put_costs(&graph, out);
    VEC_FREE(&graph.costs);
    intern_free(&graph.keys);
    named_frames_free(&graph.named);
}
