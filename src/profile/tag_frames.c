/* tagroot and tagleaf: a frame for each key, named after the sample's values and filed under
 * the key. A sample without the label gets a nameless frame, as in pprof. */
#include "profile/tag_filter.h"

#include <string.h>

#include "base/map.h"
#include "profile/units.h"

struct key_list {
    VEC(uint32_t) keys;
    bool was_useful;
};

struct frame_maker {
    struct profile *profile;
    const char *unit;
    struct map locations; /* By key and name: the index + 1. */
    struct buffer name;
};

static struct key_list parse_keys(struct profile *profile, const char *text)
{
    struct key_list list = {0};
    while (text != NULL && *text != '\0') {
        size_t length = strcspn(text, ",");
        if (length > 0)
            VEC_PUSH(&list.keys, intern_add(&profile->strings, text, length));
        text += length + (text[length] == ',');
    }
    return list;
}

static void put_values(struct frame_maker *maker, const struct profile_sample *sample, uint32_t key,
                       bool numbers)
{
    const struct profile *profile = maker->profile;
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if (label->key != key || (label->text == 0) != numbers)
            continue;
        if (maker->name.size > 0)
            buffer_putc(&maker->name, ',');
        if (numbers)
            buffer_puts(&maker->name,
                        unit_pprof_label(label->number, profile_text(profile, label->unit),
                                         label->unit ? maker->unit : "")
                            .text);
        else
            buffer_puts(&maker->name, profile_text(profile, label->text));
    }
}

/* The first key ends up nearest the root. */
static void push_frames(struct frame_maker *maker, const struct profile_sample *sample,
                        struct key_list *list)
{
    struct profile *profile = maker->profile;
    for (size_t i = list->keys.count; i-- > 0;) {
        uint32_t key = list->keys.items[i];
        maker->name.size = 0;
        put_values(maker, sample, key, false);
        put_values(maker, sample, key, true);
        list->was_useful |= maker->name.size > 0;
        uint32_t name = profile_intern(profile, buffer_text(&maker->name));
        struct map_entry *entry = map_insert(&maker->locations, (uint64_t)key << 32 | name);
        if (entry->value == 0) {
            struct profile_function function = {.name = name, .file = key};
            struct profile_line line = {.function = profile_add_function(profile, function)};
            entry->value = 1 + profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
        }
        VEC_PUSH(&profile->frames, entry->value - 1);
    }
}

static void finish_keys(struct key_list *list, const char *option, const char *text,
                        struct warnings *warnings)
{
    if (list->keys.count > 0 && !list->was_useful)
        warnings_add(warnings, "-%s=%s matched no samples", option, text);
    VEC_FREE(&list->keys);
}

void tag_frames_add(struct profile *profile, const struct profile_filters *filters,
                    struct warnings *warnings)
{
    struct key_list roots = parse_keys(profile, filters->tagroot);
    struct key_list leaves = parse_keys(profile, filters->tagleaf);
    if (roots.keys.count + leaves.keys.count == 0)
        return;
    struct frame_maker maker = {
        .profile = profile, .unit = filters->unit && *filters->unit ? filters->unit : "minimum"};
    uint32_t *old = profile->frames.items;
    size_t room =
        profile->frames.count + profile->samples.count * (roots.keys.count + leaves.keys.count);
    profile->frames = (__typeof__(profile->frames)){0};
    VEC_RESERVE(&profile->frames, room);
    VEC_EACH (sample, &profile->samples) {
        size_t first = profile->frames.count;
        push_frames(&maker, sample, &leaves);
        VEC_APPEND(&profile->frames, old + sample->first_frame, sample->frame_count);
        push_frames(&maker, sample, &roots);
        sample->first_frame = first;
        sample->frame_count = profile->frames.count - first;
    }
    free(old);
    map_free(&maker.locations);
    buffer_free(&maker.name);
    finish_keys(&roots, "tagroot", filters->tagroot, warnings);
    finish_keys(&leaves, "tagleaf", filters->tagleaf, warnings);
}
