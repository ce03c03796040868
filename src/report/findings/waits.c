/* The worst locks, and which other waits cost something. */
#include "report/findings/findings_builder.h"

#include <inttypes.h>
#include <string.h>

#include "profile/code_kind.h"
#include "profile/sample_type.h"

/* `block` records every wait of a millisecond or more, and `mutex` one contention in five of any
 * length. From about this mean wait on, `block` is the better estimate. */
enum { LONG_WAIT_NS = 250000 };

struct wait_estimate {
    int64_t delay_ns, count;
};

enum lock_side { HOLDERS, WAITERS, SIDE_COUNT };

struct lock_table {
    struct intern names;
    VEC(struct lock_sides {
        struct wait_estimate of[SIDE_COUNT];
        bool is_found;
    })
    sides; /* By id in `names`. */
};

/* By frame, whether the options' search finds it. Release with free(). */
static bool *find_frames(const struct view *view, const struct findings_options *options)
{
    bool *found = xcalloc(view->table.frames.count + 1, sizeof *found);
    for (size_t i = 0; options->finds != NULL && i < view->table.frames.count; i++)
        found[i] = options->finds(options->search, view_frame(view, i)->name);
    return found;
}

static void tally_locks(struct lock_table *table, const struct view *view, enum lock_side side,
                        const struct findings_options *options)
{
    const struct profile *profile = view->profile;
    int count_index = sample_type_find(profile, "contentions");
    bool *found = find_frames(view, options);
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        const char *name = ranking_label(profile, sample, "lock");
        if (name == NULL)
            continue;
        uint32_t id = intern_add_text(&table->names, name);
        if (id == table->sides.count)
            VEC_PUSH(&table->sides,
                     (struct lock_sides){.is_found = options->finds == NULL ||
                                                     options->finds(options->search, name)});
        bool *is_found = &table->sides.items[id].is_found;
        for (struct stack_walk walk = view_walk(view, sample);
             !*is_found && view_step(view, &walk);)
            *is_found = found[walk.frame];
        struct wait_estimate *sum = &table->sides.items[id].of[side];
        sum->delay_ns = view_add(sum->delay_ns, view_value(view, sample));
        if (count_index >= 0)
            sum->count = view_add(sum->count, profile_values(profile, sample)[count_index]);
    }
    free(found);
}

static struct wait_estimate better_estimate(const struct lock_sides *sides)
{
    struct wait_estimate waiters = sides->of[WAITERS];
    bool has_long_waits = waiters.delay_ns > 0 && waiters.delay_ns / LONG_WAIT_NS >= waiters.count;
    return has_long_waits || sides->of[HOLDERS].delay_ns <= 0 ? waiters : sides->of[HOLDERS];
}

static bool is_on_lock(const struct profile *profile, size_t sample, const void *name)
{
    const char *label = ranking_label(profile, sample, "lock");
    return label != NULL && strcmp(label, name) == 0;
}

static bool has_frame(const struct view *view, uint32_t location, const char *name)
{
    for (uint32_t run = view->table.starts[location]; run < view->table.starts[location + 1]; run++)
        if (strcmp(view_frame(view, view->table.runs.items[run])->name, name) == 0)
            return true;
    return false;
}

static bool is_in_system_file(const struct profile *profile, uint32_t location)
{
    uint32_t mapping = profile->locations.items[location].mapping;
    return mapping != PROFILE_NO_MAPPING &&
           runtime_is_system_file(profile_text(profile, profile->mappings.items[mapping].file));
}

/* A wait that was found from outside ends inside libc, where a wrapper's ends at libc's caller. */
static void fold_system_frames(const struct view *view)
{
    for (size_t i = 0; view->owned != NULL && i < view->owned->samples.count; i++) {
        struct profile_sample *sample = &view->owned->samples.items[i];
        uint32_t depth = 0;
        while (depth < sample->frame_count &&
               is_in_system_file(view->owned, profile_frames(view->owned, i)[depth]))
            depth++;
        if (depth + 1 < sample->frame_count) {
            sample->first_frame += depth;
            sample->frame_count -= depth;
        }
    }
}

/* A lock that is known by the function that takes it is waited for by that function's caller. */
static void fold_lock_functions(const struct view *view)
{
    for (size_t i = 0; view->owned != NULL && i < view->owned->samples.count; i++) {
        const char *name = ranking_label(view->owned, i, "lock");
        struct profile_sample *sample = &view->owned->samples.items[i];
        for (uint32_t depth = 0; name != NULL && depth + 1 < sample->frame_count; depth++) {
            uint32_t location = profile_frames(view->owned, i)[depth];
            if (!has_frame(view, location, name))
                continue;
            /* One that is inlined shares its location with its caller. */
            depth += view->table.starts[location + 1] - view->table.starts[location] == 1;
            sample->first_frame += depth;
            sample->frame_count -= depth;
            break;
        }
    }
}

static bool is_unexplained(const struct profile *profile, size_t sample,
                           __attribute__((unused)) const void *context)
{
    const char *reason = ranking_label(profile, sample, "reason");
    return reason != NULL && strcmp(reason, "unknown") == 0;
}

/* LockSupport.park serves Java's locks and its queues alike. Only Java's names tell them apart. */
static bool is_parked_in_java(const struct view *view, size_t sample)
{
    const uint32_t *stack = profile_frames(view->profile, sample);
    uint32_t depth = view->profile->samples.items[sample].frame_count;
    if (depth == 0 || !has_frame(view, stack[0], "Parker::park"))
        return false;
    while (--depth > 0)
        if (code_kind_of_location(view->profile, stack[depth]) == CODE_GENERATED)
            return false;
    return true;
}

/* What to say when no lock was waited for, as far as is known. */
static const char *absence_of_locks(const struct findings_builder *builder,
                                    const struct view *waiters)
{
    if (builder->metadata.deadlock.lines.count + builder->metadata.stall.lines.count > 0)
        return "no wait for a lock has ended yet";
    for (size_t i = 0; waiters != NULL && i < waiters->profile->samples.count; i++) {
        if (is_unexplained(waiters->profile, i, NULL))
            return "none seen, but the unexplained time below may be waits for locks";
        if (is_parked_in_java(waiters, i))
            return "none seen, but parked Java threads may have been waiting for locks";
    }
    if (builder->metadata.command != NULL && builder->metadata.block_rate_ns == 0)
        return "none seen at mutexes; other locks are seen only when block-rate is not 0";
    return "no contention recorded";
}

static int worst_first(const void *left, const void *right)
{
    const struct finding_lock *a = left;
    const struct finding_lock *b = right;
    return a->delay_ns != b->delay_ns ? COMPARE(b->delay_ns, a->delay_ns)
                                      : strcmp(a->name, b->name);
}

/* Fills the findings' locks from the views that are not NULL. Returns the delay on all locks. */
static int64_t rank_locks(struct findings_builder *builder, const struct lock_table *table,
                          struct view *const views[SIDE_COUNT])
{
    struct findings *findings = builder->findings;
    int64_t total = 0;
    for (uint32_t id = 0; id < table->sides.count; id++) {
        struct wait_estimate best = better_estimate(&table->sides.items[id]);
        if (best.delay_ns <= 0)
            continue;
        total = view_add(total, best.delay_ns);
        if (!table->sides.items[id].is_found)
            continue;
        VEC_PUSH(&findings->locks, (struct finding_lock){.name = intern_data(&table->names, id),
                                                         .delay_ns = best.delay_ns,
                                                         .contentions = best.count});
    }
    VEC_SORT(&findings->locks, worst_first);
    findings->lock_count = findings->locks.count;
    if (findings->locks.count > builder->options->row_count)
        findings->locks.count = builder->options->row_count;

    VEC_EACH (lock, &findings->locks) {
        lock->name = finding_text(builder, "%s", lock->name);
        struct ranking_request request = {.row_count = builder->options->row_count,
                                          .by_caller = true,
                                          .wants = is_on_lock,
                                          .context = lock->name};
        if (views[HOLDERS] != NULL)
            lock->holders = ranking_build(views[HOLDERS], &request, &findings->storage);
        if (views[WAITERS] != NULL)
            lock->waiters = ranking_build(views[WAITERS], &request, &findings->storage);
    }
    return total;
}

/* Whether it has samples, but not Sonde's labels on them, as a Go server's profiles do. */
static bool is_unlabelled(struct named_profile input, const char *key)
{
    size_t count = input.profile != NULL ? input.profile->samples.count : 0;
    for (size_t sample = 0; sample < count; sample++)
        if (ranking_label(input.profile, sample, key) != NULL)
            return false;
    return count > 0;
}

void findings_add_locks(struct findings_builder *builder, struct named_profile mutex,
                        struct named_profile block)
{
    if (is_unlabelled(mutex, "lock")) {
        findings_add_plain(builder, mutex, "locks", "Lock holders");
        return;
    }
    const struct named_profile input[SIDE_COUNT] = {[HOLDERS] = mutex, [WAITERS] = block};
    struct view opened[SIDE_COUNT];
    struct view *views[SIDE_COUNT] = {0};
    struct lock_table table = {0};
    for (enum lock_side side = 0; side < SIDE_COUNT; side++) {
        if (findings_open_view(builder, input[side], "delay", &opened[side])) {
            views[side] = &opened[side];
            tally_locks(&table, views[side], side, builder->options);
        }
    }

    if (views[WAITERS] != NULL) {
        fold_system_frames(views[WAITERS]);
        fold_lock_functions(views[WAITERS]);
    }

    struct finding result = {
        .level = FINDING_RESULT,
        .profile = views[HOLDERS] != NULL ? mutex.name : block.name,
        .sample_type = "delay",
        .unit = "nanoseconds",
        .rows.total = rank_locks(builder, &table, views),
    };
    /* `mutex` knows nothing of a lock that the program built itself. */
    if (builder->findings->locks.count > 0 && builder->findings->locks.items->holders.count == 0)
        result.profile = block.name;
    size_t count = table.sides.count;
    struct buffer text = {0};
    if (result.rows.total > 0)
        buffer_printf(&text, "threads waited %s in all, on %zu lock%s",
                      text_duration(result.rows.total).text, count, count == 1 ? "" : "s");
    else if (views[HOLDERS] != NULL && !findings_lack_agent(builder) &&
             !findings_was_off(builder, mutex, builder->metadata.mutex_fraction))
        buffer_puts(&text, absence_of_locks(builder, views[WAITERS]));
    if (result.rows.total > 0 && views[HOLDERS] != NULL && views[HOLDERS]->total > 0 &&
        builder->metadata.mutex_fraction > 1)
        buffer_printf(&text, "; holders are estimated from 1 wait in %" PRId64,
                      builder->metadata.mutex_fraction);
    if (text.size > 0)
        findings_add_result(builder, result, "locks", "Locks", &text);

    for (enum lock_side side = 0; side < SIDE_COUNT; side++)
        if (views[side] != NULL)
            view_close(views[side]);
    intern_free(&table.names);
    VEC_FREE(&table.sides);
}

/* Waiting for work, a timer or another thread's end: nothing was held up that wanted to run. */
static bool is_idle(const struct profile *profile, size_t sample,
                    __attribute__((unused)) const void *context)
{
    static const char *const idle_reasons[] = {"cond", "sem", "join", "futex", "sleep", "signal"};
    const char *reason = ranking_label(profile, sample, "reason");
    if (reason == NULL || ranking_label(profile, sample, "lock") != NULL)
        return false;
    for (size_t i = 0; i < COUNT_OF(idle_reasons); i++)
        if (strcmp(reason, idle_reasons[i]) == 0)
            return true;
    /* Of all I/O, only accept, poll and the wait for a child carry this label. */
    return ranking_label(profile, sample, "call") != NULL;
}

static bool is_costly(const struct profile *profile, size_t sample, const void *context)
{
    return ranking_label(profile, sample, "lock") == NULL && !is_idle(profile, sample, context) &&
           !is_unexplained(profile, sample, context);
}

struct wait_part {
    bool (*wants)(const struct profile *profile, size_t sample, const void *context);
    const char *lock;
};

static bool is_in_part(struct profile *profile, size_t sample, void *context)
{
    const struct wait_part *part = context;
    return part->wants(profile, sample, part->lock);
}

bool findings_keep_part(struct profile *profile, const char *part, struct error *err)
{
    struct wait_part chosen = {0};
    if (text_starts_with(part, "lock="))
        chosen = (struct wait_part){is_on_lock, part + strlen("lock=")};
    else if (strcmp(part, "waits") == 0)
        chosen.wants = is_costly;
    else if (strcmp(part, "idle") == 0)
        chosen.wants = is_idle;
    else if (strcmp(part, "unexplained") == 0)
        chosen.wants = is_unexplained;
    else
        return error_set(err, "'%s' is not waits, idle, unexplained or lock=NAME", part);
    profile_retain_samples(profile, is_in_part, &chosen);
    return true;
}

static int heaviest_first(const void *left, const void *right)
{
    return COMPARE(((const struct finding_row *)right)->value,
                   ((const struct finding_row *)left)->value);
}

/* Rows for the values of a label, where stacks say nothing. */
static struct finding_rows rows_by_label(struct findings_builder *builder, const struct view *view,
                                         const char *key,
                                         bool (*wants)(const struct view *, size_t))
{
    struct intern names = {0};
    VEC(struct finding_row) rows = {0}; /* By id in `names`. */
    int64_t total = 0;
    for (size_t sample = 0; sample < view->profile->samples.count; sample++) {
        const char *name = ranking_label(view->profile, sample, key);
        if (name == NULL || !wants(view, sample))
            continue;
        uint32_t id = intern_add_text(&names, name);
        if (id == rows.count)
            VEC_PUSH(&rows, {.function = finding_text(builder, "%s", name)});
        rows.items[id].value = view_add(rows.items[id].value, view_value(view, sample));
        total = view_add(total, view_value(view, sample));
    }
    VEC_SORT(&rows, heaviest_first);
    size_t most = builder->options->row_count;
    struct finding_rows kept = {.count = rows.count < most ? rows.count : most, .total = total};
    if (kept.count > 0)
        kept.items =
            arena_copy(&builder->findings->storage, rows.items, kept.count * sizeof *rows.items);
    intern_free(&names);
    VEC_FREE(&rows);
    return kept;
}

static bool has_no_stack(const struct view *view, size_t sample)
{
    return is_unexplained(view->profile, sample, NULL);
}

static void add_unexplained(struct findings_builder *builder, struct named_profile block,
                            const struct view *view)
{
    struct finding_rows rows = rows_by_label(builder, view, "process", has_no_stack);
    if (rows.total <= 0)
        return;
    struct finding result =
        finding_result(builder, block, view, (struct ranking_request){.wants = is_unexplained});
    result.rows = rows;
    struct buffer text = {0};
    buffer_puts(&text, text_duration(rows.total).text);
    if (builder->recording_count <= 1 && builder->metadata.blocked_actual_ns >= rows.total)
        buffer_printf(&text, " of the %s", text_duration(builder->metadata.blocked_actual_ns).text);
    buffer_puts(&text, " that the kernel kept threads blocked is in no wait that was seen; "
                       "`--wall` looks more often");
    findings_add_result(builder, result, "unexplained", "Unexplained", &text);
}

static void note_parked_java(struct findings_builder *builder, const struct view *view)
{
    enum { LEAST_NS = 100000000, MOST_THREADS = 3 };
    struct finding_rows rows = rows_by_label(builder, view, "thread", is_parked_in_java);
    if (rows.total < LEAST_NS)
        return;
    struct buffer threads = {0};
    for (size_t i = 0; i < rows.count && i < MOST_THREADS; i++)
        buffer_printf(&threads, "%s%s", i > 0 ? ", " : "", rows.items[i].function);
    findings_add_remark(
        builder, FINDING_NOTE, "java-parked", "Java",
        "%s of the idle time is in LockSupport.park (most in %s), which also serves "
        "ReentrantLock; `jcmd PID Thread.print` shows which it is",
        text_duration(rows.total).text, buffer_text(&threads));
    buffer_free(&threads);
}

void findings_add_waits(struct findings_builder *builder, struct named_profile block)
{
    static const struct {
        const char *id, *title, *meaning;
        bool (*wants)(const struct profile *, size_t, const void *);
    } kinds[] = {
        {"waits", "Blocked", "in I/O and other waits that hold work up", is_costly},
        {"idle", "Idle", "waiting for work, a timer or another thread, which is seldom a cost",
         is_idle},
    };
    if (is_unlabelled(block, "reason")) {
        findings_add_plain(builder, block, "waits", "Waiting");
        return;
    }
    struct view view;
    if (!findings_open_view(builder, block, "delay", &view))
        return;
    fold_system_frames(&view);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct ranking_request request = {.reason_label = "reason", .wants = kinds[i].wants};
        struct finding result = finding_result(builder, block, &view, request);
        if (result.rows.count == 0)
            continue;
        struct buffer text = {0};
        buffer_printf(&text, "%s %s", finding_amount(result.rows.total, view.unit).text,
                      kinds[i].meaning);
        findings_add_result(builder, result, kinds[i].id, kinds[i].title, &text);
    }
    add_unexplained(builder, block, &view);
    note_parked_java(builder, &view);
    view_close(&view);
}
