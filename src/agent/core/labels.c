/* Signal-safe. */
#include "agent/core/labels.h"

#include <string.h>

#include "agent/os/text.h"

enum {
    INDEX_SIZE = 2 * WIRE_MAX_LABEL_SETS,
    RESERVED_ENTRIES = 2048, /* For collapsed values, once the rest are used. */
    TEXT_SIZE = 1 << 20,
    RESERVED_TEXT = 1 << 16,
};

/* A key, which counts its values; a label, which is also the set of just itself; or a set.
 * They are told apart, and from each other, by their 64-bit hashes alone. */
struct label_entry {
    uint64_t hash;
    uint32_t parent;
    uint32_t text, text_size; /* The key, NUL, the value, NUL. */
    _Atomic uint32_t value_count;
    _Atomic uint32_t defined_in;
};

struct label {
    const char *key, *value;
    size_t key_length, value_length;
    uint64_t key_hash, hash;
};

static struct label_entry entries[WIRE_MAX_LABEL_SETS];
static _Atomic uint16_t by_hash[INDEX_SIZE];
static char texts[TEXT_SIZE];
static _Atomic uint32_t entry_count, text_used;

static uint32_t find(uint64_t hash)
{
    for (uint64_t at = hash;; at++) {
        /* Pairs with the swap in `add`, which publishes the entry and its text. */
        uint32_t id = atomic_load_explicit(&by_hash[at % INDEX_SIZE], memory_order_acquire);
        if (id == 0 || entries[id].hash == hash)
            return id;
    }
}

/* Takes `amount` from a counter that must stay within `limit`; returns its new value, or 0. */
static uint32_t take(_Atomic uint32_t *counter, uint32_t amount, uint32_t limit)
{
    uint32_t used = *counter;
    do {
        if (used + amount > limit)
            return 0;
    } while (!atomic_compare_exchange_weak(counter, &used, used + amount));
    return used + amount;
}

/* Returns its id, or that of an equal one that another thread added first; 0 if full. */
static uint32_t add(struct label_entry entry, bool is_collapsed)
{
    uint32_t id =
        take(&entry_count, 1, WIRE_MAX_LABEL_SETS - 1 - (is_collapsed ? 0 : RESERVED_ENTRIES));
    if (id == 0)
        return 0;
    entries[id] = entry;
    for (uint64_t at = entry.hash;; at++) {
        uint16_t found = 0;
        if (atomic_compare_exchange_strong(&by_hash[at % INDEX_SIZE], &found, (uint16_t)id))
            return id;
        if (entries[found].hash == entry.hash)
            return found;
    }
}

static uint32_t add_label(const struct label *label, bool is_collapsed)
{
    uint32_t key = 0;
    if (!is_collapsed) {
        key = find(label->key_hash);
        key = key != 0 ? key : add((struct label_entry){.hash = label->key_hash}, false);
        if (key == 0 || take(&entries[key].value_count, 1, LABELS_MAX_VALUES) == 0)
            return 0;
    }
    uint32_t size = (uint32_t)(label->key_length + label->value_length + 2);
    uint32_t end = take(&text_used, size, TEXT_SIZE - (is_collapsed ? 0 : RESERVED_TEXT));
    if (end == 0)
        return 0;
    memcpy(&texts[end - size], label->key, label->key_length);
    memcpy(&texts[end - 1 - label->value_length], label->value, label->value_length);
    uint32_t id =
        add((struct label_entry){.hash = label->hash, .text = end - size, .text_size = size},
            is_collapsed);
    /* Whoever added the same value first has counted it. */
    if (key != 0 && entries[id].text != end - size)
        entries[key].value_count--;
    return id;
}

static uint64_t set_hash(uint32_t parent, const struct label *label)
{
    return label->hash + parent * UINT64_C(0xd6e8feb86659fd93);
}

static uint32_t add_set(uint32_t parent, const struct label *label, bool is_collapsed)
{
    uint32_t alone = find(label->hash);
    alone = alone != 0 ? alone : add_label(label, is_collapsed);
    if (alone == 0 || parent == 0)
        return alone;
    return add((struct label_entry){.hash = set_hash(parent, label),
                                    .parent = parent,
                                    .text = entries[alone].text,
                                    .text_size = entries[alone].text_size},
               is_collapsed);
}

static ALWAYS_INLINE void set_value(struct label *label, const char *value)
{
    label->value = value;
    label->value_length = text_cut_length(value, WIRE_MAX_TEXT);
    label->hash = text_hash(label->key_hash + 1, value, label->value_length);
}

static ALWAYS_INLINE struct label make_label(const char *key, const char *value)
{
    struct label label = {.key = key, .key_length = text_cut_length(key, WIRE_MAX_TEXT)};
    label.key_hash = text_hash(0, key, label.key_length);
    set_value(&label, value);
    return label;
}

static NOINLINE uint32_t add_or_collapse(uint32_t parent, const char *key, const char *value)
{
    struct label label = make_label(key, value);
    uint32_t set = add_set(parent, &label, false);
    if (set != 0)
        return set;
    struct recording *recording = recording_now();
    if (recording != NULL)
        recording_lose(recording, WIRE_LOST_LABELS, 1);
    set_value(&label, LABELS_COLLAPSED);
    set = find(set_hash(parent, &label));
    return set != 0 ? set : add_set(parent, &label, true);
}

struct labels labels_with(struct labels labels, const char *key, const char *value)
{
    struct label label = make_label(key, value);
    uint32_t set = 0;
    if (LIKELY(labels.unstored == 0 && label.key_length > 0)) {
        set = find(set_hash(labels.set, &label));
        if (UNLIKELY(set == 0))
            set = add_or_collapse(labels.set, key, value);
    }
    return set != 0 ? (struct labels){set, 0} : (struct labels){labels.set, labels.unstored + 1};
}

struct labels labels_without_latest(struct labels labels)
{
    if (labels.unstored > 0)
        return (struct labels){labels.set, labels.unstored - 1};
    return (struct labels){entries[labels.set].parent, 0};
}

bool labels_exist(uint32_t set)
{
    return set == 0 || (set <= entry_count && entries[set].text_size > 0);
}

static bool is_defined(const struct recording *recording, uint32_t set)
{
    return set == 0 ||
           atomic_load_explicit(&entries[set].defined_in, memory_order_acquire) == recording->epoch;
}

static bool define(struct recording *recording, uint32_t set)
{
    struct label_entry *entry = &entries[set];
    size_t size = sizeof(struct wire_label) + entry->text_size;
    struct wire_label *record = record_claim(recording, size, PRIORITY_VITAL);
    if (record == NULL) {
        recording_lose(recording, WIRE_LOST_OTHER, 1);
        return false;
    }
    record->id = set;
    record->parent = entry->parent;
    memcpy(record->text, &texts[entry->text], entry->text_size);
    record_commit(recording, record, size, WIRE_LABEL, this_thread.tid);
    /* Pairs with is_defined, so a record follows its labels in the ring. */
    atomic_store_explicit(&entry->defined_in, recording->epoch, memory_order_release);
    return true;
}

/* Parents go first, but a set knows only its parent and a chain may be thousands long. Halving it
 * takes little stack, and no time that grows with the square of its length. */
static NOINLINE uint32_t define_with_parents(struct recording *recording, uint32_t set)
{
    struct chain {
        uint16_t last, length;
    } waiting[16], chain = {(uint16_t)set, 1};
    _Static_assert(WIRE_MAX_LABEL_SETS < 1 << 16, "ids fit, and so do the halves of a chain");
    for (uint32_t at = entries[set].parent; !is_defined(recording, at); at = entries[at].parent)
        chain.length++;

    for (int count = 0;; chain = waiting[--count]) {
        while (chain.length > 1) {
            uint16_t half = chain.length / 2;
            waiting[count++] = (struct chain){chain.last, half};
            for (chain.length -= half; half > 0; half--)
                chain.last = (uint16_t)entries[chain.last].parent;
        }
        if (!is_defined(recording, chain.last) && !define(recording, chain.last))
            return 0;
        if (count == 0)
            return set;
    }
}

SAMPLE_PATH uint32_t labels_define(struct recording *recording, uint32_t set)
{
    return LIKELY(is_defined(recording, set)) ? set : define_with_parents(recording, set);
}
