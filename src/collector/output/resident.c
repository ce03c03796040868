#include "collector/output/resident.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "collector/output/row_snapshot.h"
#include "inspect/target.h"
#include "profile/merge.h"
#include "profile/resident.h"

enum { DICTIONARY_BYTES = 64 << 20 };

/* Copied out of a look. */
struct moment_rows {
    VEC(struct sample_row) rows;
    int64_t at_ns, processes; /* Without processes, there was no look. */
    bool is_at_exit;
};

static struct moment_rows copy_rows(const struct memory_look *look, bool of_mappings,
                                    int64_t start_ns)
{
    struct moment_rows copy = {0};
    if (look == NULL)
        return copy;
    const struct sample_table *table = of_mappings ? &look->mappings : &look->parts;
    VEC_APPEND(&copy.rows, table->rows.items, table->rows.count);
    copy.at_ns = look->time_ns - start_ns;
    copy.processes = look->processes;
    copy.is_at_exit = look->is_at_exit;
    return copy;
}

static void add_sample(struct profile_builder *builder, const struct sample_row *row, int moment)
{
    const struct sample_key *key = &row->key;
    int64_t values[MOMENT_COUNT] = {0};
    values[moment] = whole_number(row->total.amount);
    builder_label_origin(builder, key);
    builder_label(builder, RESIDENT_PART_LABEL, memory_part_spec(LOOK_PART(key->reason)).id);
    builder_label(builder, RESIDENT_DETAIL_LABEL, dictionary_text(builder->dictionary, key->state));
    if (LOOK_PART(key->reason) == PART_ALLOCATOR || LOOK_ALLOCATOR(key->reason) != MALLOC_OTHER)
        builder_label(builder, RESIDENT_ALLOCATOR_LABEL,
                      malloc_spec(LOOK_ALLOCATOR(key->reason)).name);
    if (LOOK_PART(key->reason) == PART_ALLOCATOR && key->stack != LOOK_NO_STACK)
        builder_label_number(builder, RESIDENT_PINNED_LABEL,
                             MAX(whole_number(row->total.count), 1));
    if (key->stack != LOOK_NO_STACK) {
        builder_add_stack(builder, key->stack, values);
        return;
    }
    profile_add_sample(builder->profile, NULL, 0, values, builder->labels.items,
                       builder->labels.count);
    builder->labels.count = 0;
}

/* A frame that stands for no code. `known` has them by the label's text. */
static void add_mark(struct profile *profile, struct map *known, size_t sample, const char *key)
{
    const struct profile_sample *stack = &profile->samples.items[sample];
    for (uint32_t i = 0; i < stack->label_count; i++) {
        struct profile_label label = profile->labels.items[stack->first_label + i];
        if (strcmp(profile_text(profile, label.key), key) != 0)
            continue;
        struct map_entry *location = map_insert(known, label.text);
        if (location->value == 0) {
            char *text = xasprintf("[%s]", profile_text(profile, label.text));
            uint32_t name = profile_intern(profile, text);
            struct profile_line line = {
                .function = profile_add_function(
                    profile, (struct profile_function){.name = name, .system_name = name})};
            location->value = profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1) + 1;
            free(text);
        }
        VEC_PUSH(&profile->frames, location->value - 1);
    }
}

static void add_marks(struct profile *profile)
{
    struct map known = {0};
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        struct profile_sample *stack = &profile->samples.items[sample];
        size_t first = profile->frames.count;
        for (uint32_t i = 0; i < stack->frame_count; i++)
            VEC_PUSH(&profile->frames, profile->frames.items[stack->first_frame + i]);
        if (stack->frame_count == 0)
            add_mark(profile, &known, sample, RESIDENT_DETAIL_LABEL);
        add_mark(profile, &known, sample, RESIDENT_PART_LABEL);
        stack->first_frame = first;
        stack->frame_count = profile->frames.count - first;
    }
    map_free(&known);
}

static struct profile *build_table(struct dictionary *dictionary, struct row_snapshot *snapshot,
                                   struct moment_rows moments[MOMENT_COUNT])
{
    const struct profile_kind *kind = kind_of(KIND_RESIDENT);
    struct profile_builder builder = {profile_create(), .dictionary = dictionary};
    struct profile *profile = builder.profile;
    builder_mapping(&builder, snapshot->executable_module);
    for (int moment = 0; moment < MOMENT_COUNT; moment++)
        profile_add_sample_type(profile, kind->types[moment][0], kind->types[moment][1]);
    profile->period_type =
        (struct profile_value_type){profile_intern(profile, kind->period_type[0]),
                                    profile_intern(profile, kind->period_type[1])};
    profile->period = 1;
    for (int moment = 0; moment < MOMENT_COUNT; moment++) {
        VEC_EACH (row, &moments[moment].rows)
            add_sample(&builder, row, moment);
        VEC_FREE(&moments[moment].rows);
        char *comment =
            xasprintf(RESIDENT_MOMENT_COMMENT "%d %" PRId64 " %" PRId64 " %d", moment,
                      moments[moment].at_ns, moments[moment].processes, moments[moment].is_at_exit);
        if (moments[moment].processes > 0)
            profile_add_comment(profile, comment);
        free(comment);
    }
    profile = builder_finish(&builder);
    row_snapshot_drop_allocators(profile, snapshot);
    free(snapshot->drop_frames);
    add_marks(profile);
    struct profile *merged = profile_compact(profile);
    profile_destroy(profile);
    return merged;
}

static struct profile *build_mappings(struct dictionary *dictionary, struct row_snapshot *snapshot,
                                      struct moment_rows *moment, bool at_end)
{
    VEC_APPEND(&snapshot->rows, moment->rows.items, moment->rows.count);
    VEC_FREE(&moment->rows);
    struct profile *profile = row_snapshot_to_profile(dictionary, snapshot);
    char *comment = moment->processes > 0
                        ? xasprintf("As of the last look at memory, %s from the start.",
                                    text_duration(moment->at_ns).text)
                        : xstrdup("The program ended before the first look at its memory.");
    if (at_end && !moment->is_at_exit)
        profile_add_comment(profile, comment);
    free(comment);
    return profile;
}

struct profile *query_look_profile(struct sources *sources, struct query query)
{
    struct store *store = sources->store;
    struct memory_looks *looks = &sources->looks;
    struct row_snapshot snapshot = {kind_find(query.name), query.name, .period = 1,
                                    .titles = &sources->poller.titles};
    bool of_mappings = snapshot.kind->id == KIND_MMAP;
    struct moment_rows moments[MOMENT_COUNT] = {0};
    pthread_mutex_lock(&looks->lock);
    struct memory_look *own = query.pid != 0 ? looks_take_one(looks, query.pid) : NULL;
    /* A save asks for `mmap` first, and its two files are of one look. */
    if (own == NULL && (of_mappings || !query.is_for_save))
        looks_take(looks, query.is_for_save ? LOOK_IF_CHEAP : LOOK_CLOSELY);
    moments[MOMENT_LATEST] =
        copy_rows(own ? own : looks_latest(looks, query.at_end), of_mappings, store->start_ns);
    if (own == NULL && !of_mappings)
        moments[MOMENT_PEAK] = copy_rows(looks->peak, false, store->start_ns);
    look_release(own);
    pthread_mutex_unlock(&looks->lock);

    store_lock(store);
    const struct process *chosen = query.pid != 0 ? store_find_process(store, query.pid) : NULL;
    snapshot.executable_module =
        chosen ? chosen->executable_module : store->first.executable_module;
    const char *drop_frames = store->features.drop_frames;
    snapshot.drop_frames = drop_frames != NULL ? xstrdup(drop_frames) : NULL;
    store_unlock(store);
    jobs_await(sources->jobs);
    return of_mappings
               ? build_mappings(store->dictionary, &snapshot, &moments[MOMENT_LATEST], query.at_end)
               : build_table(store->dictionary, &snapshot, moments);
}

struct profile *query_resident_from_outside(pid_t pid, struct error *err)
{
    struct target_stat stat;
    struct proc_map map = {0};
    if (!target_read_stat((struct task){pid, 0}, &stat) || stat.has_ended) {
        error_set(err, "there is no process %d", pid);
        return NULL;
    }
    if (!proc_map_read(&map, pid) && errno == EACCES) {
        error_set(err, "the memory of process %d may be read only by its own user or by root", pid);
        proc_map_free(&map);
        return NULL;
    }
    proc_map_free(&map);
    struct dictionary *dictionary = dictionary_create(DICTIONARY_BYTES);
    struct memory_look *look = look_from_outside(dictionary, pid);
    struct moment_rows moments[MOMENT_COUNT] = {[MOMENT_LATEST] =
                                                    copy_rows(look, false, look->time_ns)};
    struct profile *profile = NULL;
    if (look->processes > 0) {
        profile = build_table(dictionary, &(struct row_snapshot){.kind = kind_of(KIND_RESIDENT)},
                              moments);
        metadata_write(&(struct metadata){.command = stat.status.name, .pid = pid}, profile);
    } else {
        error_set(err, "process %d has no memory: it has ended, or is the kernel's own", pid);
    }
    look_release(look);
    dictionary_destroy(dictionary);
    return profile;
}
