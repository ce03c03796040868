#include "report/timed/tracks.h"

#include <string.h>

#include "base/map.h"
#include "profile/labels.h"
#include "profile/metadata.h"
#include "report/paths.h"

enum { USUAL_PERIOD_NS = 10000000 };

void sample_times_mark(struct sample_times *times, struct profile *profile)
{
    times->stack_count = profile->samples.count;
    for (size_t i = 0; i < profile->samples.count; i++)
        profile_values(profile, i)[0] = (int64_t)i;
}

void sample_times_free(struct sample_times *times)
{
    VEC_FREE(&times->samples);
    VEC_FREE(&times->curves);
}

/* Drops the samples that a filter removed, and points the others at the view. */
static void follow_filters(struct sample_tracks *tracks)
{
    const struct profile *profile = tracks->view->profile;
    uint32_t *places = xcalloc(tracks->times->stack_count + 1, sizeof *places);
    for (size_t i = 0; i < profile->samples.count; i++)
        places[profile_values(profile, i)[0]] = i + 1;
    size_t kept = 0;
    VEC_EACH (sample, &tracks->storage)
        if (places[sample->sample] != 0)
            tracks->storage.items[kept++] = (struct timed_sample){
                sample->at_ns - tracks->times->range.from_ns,
                view_scale(tracks->view, sample->cpu_ns), places[sample->sample] - 1, sample->tid};
    tracks->storage.count = kept;
    free(places);
}

static const char *label_text(const struct profile *profile, size_t sample, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, sample, key);
    return label != NULL ? profile_text(profile, label->text) : "";
}

/* A thread has the last name that it took. */
static void name_track(struct sample_track *track, const struct profile *profile)
{
    const struct timed_sample *named = &track->samples[track->count - 1];
    while (named > track->samples && profile_sample_pid(profile, named->sample) != track->pid)
        named--;
    size_t last = named->sample;
    track->process = label_text(profile, last, "process");
    track->name = track->tid != 0 ? label_text(profile, last, "thread") : "(no exact times)";
    if (*track->name == '\0')
        track->name = "thread";
}

static int compare_tracks(const void *a, const void *b)
{
    const struct sample_track *first = a;
    const struct sample_track *second = b;
    return first->pid != second->pid ? COMPARE(first->pid, second->pid)
                                     : COMPARE(first->tid, second->tid);
}

/* A rare stack may have lost its labels. It belongs to the process that its thread is seen in. */
static uint64_t track_key(const struct timed_sample *sample, const uint32_t *pids,
                          const struct map *pid_of_thread)
{
    uint64_t pid = pids[sample->sample];
    return (pid != 0 ? pid : map_value(pid_of_thread, sample->tid)) << 32 | sample->tid;
}

/* A counting sort, which keeps the order of time. */
static void split_by_thread(struct sample_tracks *tracks)
{
    const struct profile *profile = tracks->view->profile;
    uint32_t *pids = xcalloc(profile->samples.count + 1, sizeof *pids);
    for (size_t i = 0; i < profile->samples.count; i++)
        pids[i] = (uint32_t)profile_sample_pid(profile, i);
    struct map pid_of_thread = {0};
    VEC_EACH (sample, &tracks->storage)
        if (pids[sample->sample] != 0 && (sample->tid != 0 || tracks->is_one_process))
            map_insert(&pid_of_thread, sample->tid)->value = pids[sample->sample];
    struct map places = {0};
    VEC_EACH (sample, &tracks->storage) {
        uint64_t key = track_key(sample, pids, &pid_of_thread);
        struct map_entry *place = map_insert(&places, key);
        if (place->value == 0) {
            VEC_PUSH(&tracks->tracks, {.pid = (int64_t)(key >> 32), .tid = sample->tid});
            place->value = tracks->tracks.count;
        }
        struct sample_track *track = &tracks->tracks.items[place->value - 1];
        track->count++;
        track->total = view_add(track->total, sample->cpu_ns);
    }
    VEC_SORT(&tracks->tracks, compare_tracks);
    struct timed_sample *sorted = xcalloc(tracks->storage.count + 1, sizeof *sorted);
    size_t start = 0;
    VEC_EACH (track, &tracks->tracks) {
        map_insert(&places, (uint64_t)track->pid << 32 | track->tid)->value = start;
        track->samples = sorted + start;
        start += track->count;
    }
    VEC_EACH (sample, &tracks->storage)
        sorted[map_insert(&places, track_key(sample, pids, &pid_of_thread))->value++] = *sample;
    free(tracks->storage.items);
    tracks->storage = (timed_samples){.items = sorted, .count = start, .capacity = start};
    VEC_EACH (track, &tracks->tracks)
        name_track(track, profile);
    map_free(&places);
    map_free(&pid_of_thread);
    free(pids);
}

static void warn_of_coarse_time(const struct sample_tracks *tracks, struct warnings *warnings)
{
    int64_t coarse_ns = 0;
    VEC_EACH (track, &tracks->tracks)
        coarse_ns = view_add(coarse_ns, track->tid == 0 ? track->total : 0);
    if (coarse_ns > 0)
        warnings_add(warnings,
                     "%s of CPU time is so old that it has lost its exact times and threads, and "
                     "has a track of its own; raise `history` to keep more",
                     text_duration(coarse_ns).text);
}

static void add_single_track(struct sample_tracks *tracks)
{
    const struct view *view = tracks->view;
    struct sample_track track = {.name = tracks->title, .process = ""};
    for (size_t i = 0; tracks->times == NULL && i < view->profile->samples.count; i++) {
        int64_t value = view_scale(view, view_value(view, i));
        if (value != 0)
            VEC_PUSH(&tracks->storage, {.cpu_ns = value, .sample = i});
        track.total = view_add(track.total, value);
    }
    track.samples = tracks->storage.items;
    track.count = tracks->storage.count;
    VEC_PUSH(&tracks->tracks, track);
}

void sample_tracks_build(struct sample_tracks *tracks, const struct view *view,
                         struct sample_times *times, struct warnings *warnings)
{
    const struct profile *profile = view->profile;
    struct metadata metadata = {0};
    metadata_read(&metadata, profile);
    const char *program =
        profile->mappings.count > 0 ? profile_text(profile, profile->mappings.items[0].file) : "";
    *tracks = (struct sample_tracks){
        .view = view,
        .times = times,
        .title = xasprintf("%s%s%s%s", path_base(program), *program != '\0' ? " " : "", view->type,
                           times != NULL ? "" : " (no times)"),
        .period_ns = times != NULL && profile->period > 0 && profile->period <= NS_PER_S
                         ? profile->period
                         : USUAL_PERIOD_NS,
        .is_one_process = metadata.processes <= 1,
    };
    metadata_free(&metadata);
    if (times != NULL) {
        tracks->storage = times->samples;
        times->samples = (timed_samples){0};
        follow_filters(tracks);
        split_by_thread(tracks);
        warn_of_coarse_time(tracks, warnings);
    }
    if (tracks->tracks.count == 0)
        add_single_track(tracks);
}

void sample_tracks_free(struct sample_tracks *tracks)
{
    VEC_FREE(&tracks->tracks);
    VEC_FREE(&tracks->storage);
    free(tracks->title);
}
