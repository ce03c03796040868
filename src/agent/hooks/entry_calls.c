/* What happens when a trampoline finds that a call of an allocator's entry needs attention.
 * As signal-safe as the allocator is. */
#include "agent/hooks/allocation.h"
#include "agent/hooks/entries.h"
#include "agent/hooks/thread_start.h"
#include "agent/os/text.h"

/* Some entries return a size beside the block. */
struct two_words {
    size_t first, second;
};

typedef struct two_words entry_function(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f);

/* The frame of a call whose inner allocations do not count, or 0. */
static __thread uintptr_t hiding_frame;

/* The thread's latest sampled block, until its room has been asked for. */
static __thread uintptr_t latest_block;
static __thread size_t latest_size;

static ALWAYS_INLINE struct two_words call_original(const struct patched_entry *entry,
                                                    const size_t *words)
{
    return ((entry_function *)entry->original)(words[0], words[1], words[2], words[3], words[4],
                                               words[5]);
}

/* A call that was left by longjmp is noticed by where its frame was. */
static bool is_hidden(uintptr_t frame)
{
    enum { DEEPEST_NESTING = 16 << 10 };
    if (hiding_frame - frame - 1 >= DEEPEST_NESTING)
        hiding_frame = 0;
    return hiding_frame != 0;
}

static void record(const struct patched_entry *entry, uintptr_t block, size_t size, int64_t rate)
{
    latest_block = rate != 0 ? block : 0;
    latest_size = size;
    if (entry->object->sees_frees)
        heap_record(block, size, rate);
    else if (block != 0)
        heap_record_unfollowed(size, rate);
}

static size_t size_of(const struct wire_entry *call, const size_t *words)
{
    size_t size = call->size >= 0 ? words[call->size] : 0;
    return call->count >= 0 && __builtin_mul_overflow(size, words[call->count], &size) ? SIZE_MAX
                                                                                       : size;
}

static ALWAYS_INLINE struct two_words allocate(const struct patched_entry *entry,
                                               const size_t *words)
{
    const struct wire_entry *call = &entry->call;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    const uintptr_t *place = call->result >= 0 ? (const uintptr_t *)words[call->result] : NULL;
    uintptr_t old = call->block < 0               ? 0
                    : call->block != call->result ? words[call->block]
                    : place != NULL               ? *place
                                                  : 0;
    size_t size = size_of(call, words);
    struct allocation allocation = allocation_begin(size);
    bool was_hidden = is_hidden(frame), hides = call->hides_inner && !was_hidden;
    bool was_sampled = old != 0 && sampled_blocks_may_contain(old) && sampled_blocks_free(old);
    if (hides)
        hiding_frame = frame;
    struct two_words result = call_original(entry, words);
    if (hides)
        hiding_frame = 0;

    uintptr_t block = place == NULL ? result.first : (int)result.first == 0 ? *place : 0;
    if (was_sampled && block == 0 && size != 0 && call->role == ENTRY_RESIZES)
        sampled_blocks_undo_free(old);
    if (allocation.rate != 0 && !was_hidden && call->size >= 0 &&
        (hides || !allocation_was_counted(allocation)))
        record(entry, block, size, allocation.rate);
    return result;
}

/* xallocx(block, size, extra) returns the block's room, which is less than `size` on failure. */
static struct two_words resize_in_place(const struct patched_entry *entry, const size_t *words)
{
    struct two_words result = call_original(entry, words);
    if (result.first >= words[1]) {
        size_t size = result.first - words[1] < words[2] ? result.first : words[1] + words[2];
        heap_release(words[0]);
        record(entry, words[0], size, allocation_begin(size).rate);
    }
    return result;
}

static struct two_words copy_text(const struct patched_entry *entry, const size_t *words)
{
    struct allocation before = allocation_mark();
    struct two_words result = call_original(entry, words);
    if (result.first != 0 && !allocation_was_counted(before)) {
        size_t size = strlen((const char *)result.first) + 1;
        record(entry, result.first, size, allocation_begin(size).rate);
    }
    return result;
}

/* A program that asks for the room in a new block, as Valkey does, takes all of that as its own. */
static struct two_words measure(const struct patched_entry *entry, const size_t *words)
{
    struct two_words result = call_original(entry, words);
    if (words[0] == latest_block && latest_block != 0) {
        latest_block = 0;
        if (result.first > latest_size)
            heap_record_more(words[0], result.first - latest_size);
    }
    return result;
}

static void give_up_live_heap(const struct patched_entry *entry)
{
    if (!atomic_exchange(&heap_frees_are_unseen, true))
        entries_report(entry->object->bias + entry->patch.function, PLAN_FREED_UNSEEN);
}

/* The start of mi_heap_area_t. */
struct heap_area {
    uintptr_t blocks;
    size_t reserved;
};

static bool release_area(const void *heap, const struct heap_area *area, void *block, size_t size,
                         void *argument)
{
    enum { LINE = 1 << WIRE_FILTER_SHIFT };
    (void)heap, (void)block, (void)size, (void)argument;
    for (uintptr_t at = area->blocks; at < area->blocks + area->reserved;)
        if (sampled_blocks_may_contain(at))
            sampled_blocks_free(at), at += sizeof(void *);
        else
            at += LINE - at % LINE;
    return true;
}

static void release_heap(const struct patched_entry *entry, size_t heap)
{
    typedef bool visit_function(size_t, bool, __typeof__(release_area) *, void *);
    if (heap != 0 && entry->call.helper != 0)
        ((visit_function *)entry->call.helper)(heap, false, release_area, NULL);
    else if (heap != 0)
        give_up_live_heap(entry);
}

static bool names_reset(const char *name)
{
    const char *rest = name != NULL ? text_after(name, "arena.") : NULL;
    rest = rest != NULL ? rest + strspn(rest, "0123456789") : "";
    return strcmp(rest, ".reset") == 0 || strcmp(rest, ".destroy") == 0;
}

static bool numbers_reset(const struct patched_entry *entry, const size_t *mib, size_t length)
{
    typedef int look_up_function(const char *, size_t *, size_t *);
    static const char names[][sizeof "arena.0.destroy"] = {"arena.0.reset", "arena.0.destroy"};
    for (int i = 0; i < 2 && length == 3 && entry->call.helper != 0; i++) {
        size_t known[3], count = 3;
        if (((look_up_function *)entry->call.helper)(names[i], known, &count) == 0 &&
            mib[0] == known[0] && mib[2] == known[2])
            return true;
    }
    return false;
}

static __attribute__((used)) struct two_words on_entry(size_t a, size_t b, size_t c, size_t d,
                                                       size_t e, size_t f,
                                                       const struct patched_entry *entry)
{
    const size_t words[ARCH_PATCH_ARGUMENTS] = {a, b, c, d, e, f};
    switch (entry->call.role) {
    case ENTRY_FREES:
        latest_block = latest_block != a ? latest_block : 0;
        heap_release(a);
        break;
    case ENTRY_RESIZES_IN_PLACE:
        return resize_in_place(entry, words);
    case ENTRY_COPIES_TEXT:
        return copy_text(entry, words);
    case ENTRY_MEASURES:
        return measure(entry, words);
    case ENTRY_DESTROYS_HEAP:
        release_heap(entry, a);
        break;
    case ENTRY_CONTROLS:
        if (names_reset((const char *)a))
            give_up_live_heap(entry);
        break;
    case ENTRY_CONTROLS_BY_MIB:
        if (numbers_reset(entry, (const size_t *)a, b))
            give_up_live_heap(entry);
        break;
    case ENTRY_FREES_UNKNOWN:
        give_up_live_heap(entry);
        break;
    case ENTRY_STARTS_THREAD:
        return (struct two_words){(size_t)thread_start_with(entry->original, (pthread_t *)a,
                                                            (const pthread_attr_t *)b,
                                                            (void *(*)(void *))c, (void *)d),
                                  0};
    default:
        return allocate(entry, words);
    }
    return ((entry_function *)entry->original)(a, b, c, d, e, f);
}

/* The unwinder calls this as an exception, such as bad_alloc, passes the gate. */
static __attribute__((used)) int on_exception(void)
{
    enum { CONTINUE_UNWIND = 8 };
    hiding_frame = 0;
    return CONTINUE_UNWIND;
}

ARCH_DEFINE_GATE(entry_gate, on_entry, on_exception);
