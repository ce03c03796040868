#include "service/push/upload.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "collector/output/row_snapshot.h"
#include "profile/filter.h"
#include "profile/formats/gzip.h"
#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "service/push/rollup.h"

/* Without it, Pyroscope files a block profile under mutex. */
static const char block_config[] =
    "{\"contentions\":{\"units\":\"lock_samples\",\"display-name\":\"block_count\"},"
    "\"delay\":{\"units\":\"lock_nanoseconds\",\"display-name\":\"block_duration\"}}";

static bool is_resource(const char *name)
{
    return kind_find(name)->id == KIND_RESOURCE;
}

/* Pyroscope files a profile by words in its types' names, and only failing that under the last
 * name. It heeds case, so a capital hides such a word. The result must be a metric's name. */
static void put_resource_name(struct buffer *out, const char *name)
{
    static const char *const words[] = {"cpu",    "alloc_", "inuse_",
                                        "mutex_", "block_", "goroutines"};
    static const char *const taken[] = {"space",      "objects",      "memory",
                                        "peak_space", "growth_space", NULL};
    push_put_key(out, name);
    char *text = buffer_text(out);
    for (char *dot; (dot = strchr(text, '.')) != NULL;)
        *dot = '_';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        for (char *word; (word = strstr(text, words[i])) != NULL;)
            *word = (char)toupper(*word);
    if (text_is_one_of(text, taken))
        *text = (char)toupper(*text);
}

/* The names that Pyroscope goes by, in place of the types' own; nothing if those will do. */
static void put_type_config(struct buffer *out, const struct profile *profile, const char *name)
{
    if (strcmp(name, "block") == 0)
        buffer_puts(out, block_config);
    if (!is_resource(name))
        return;
    struct buffer shown = {0};
    put_resource_name(&shown, name);
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    VEC_EACH (type, &profile->sample_types) {
        json_begin_object(&json, profile_text(profile, type->type));
        json_string(&json, "display-name", buffer_text(&shown));
        json_end_object(&json);
    }
    json_end_object(&json);
    buffer_free(&shown);
}

/* Pyroscope tells profiles apart by their sample types, so `peak` must not look like `heap`. */
static void name_types(struct profile *profile, const char *name)
{
    static const char *const known_to_pyroscope[] = {"cpu", "heap", "mutex", "block", "wall", NULL};
    if (text_is_one_of(name, known_to_pyroscope))
        return;
    VEC_EACH (type, &profile->sample_types) {
        const char *old = profile_text(profile, type->type);
        const char *last_word = strrchr(old, '_') != NULL ? strrchr(old, '_') + 1 : old;
        struct buffer text = {0};
        push_put_key(&text, strcmp(name, "threads") == 0 ? "goroutine" : name);
        if (strcmp(old, name) != 0 || (is_resource(name) && type == profile->sample_types.items)) {
            buffer_putc(&text, '_');
            push_put_key(&text, last_word);
        }
        uint32_t renamed = profile_intern(profile, buffer_text(&text));
        if (profile->period_type.type == type->type)
            profile->period_type.type = renamed;
        type->type = renamed;
        buffer_free(&text);
    }
    profile->default_sample_type = 0;
}

static uint32_t intern_through(struct profile *profile, uint32_t string,
                               void (*put)(struct buffer *, const char *))
{
    struct buffer text = {0};
    put(&text, profile_text(profile, string));
    uint32_t result = profile_intern(profile, buffer_text(&text));
    buffer_free(&text);
    return result;
}

/* Rewrites one sample's labels at the end of the profile's. */
static void relabel(struct profile *profile, struct profile_sample *sample,
                    const struct push_target *target)
{
    uint32_t keys[PUSH_MAX_LABELS];
    size_t key_count = 0;
    size_t first = profile->labels.count;
    VEC_EACH (own, &target->labels) {
        struct profile_label label = {.key = profile_intern(profile, own->name),
                                      .text = profile_intern(profile, own->value)};
        keys[key_count++] = label.key;
        if (!push_value_fits_url(own->value))
            VEC_PUSH(&profile->labels, label);
    }
    for (uint32_t i = 0; i < sample->label_count && key_count < PUSH_MAX_LABELS; i++) {
        struct profile_label label = profile->labels.items[sample->first_label + i];
        /* Each text label makes a series of its own, and numbers are dropped anyway. */
        if (rollup_label_is_detail(profile, label))
            continue;
        label.key = intern_through(profile, label.key, push_put_key);
        label.text = intern_through(profile, label.text, push_put_value);
        size_t same = 0;
        while (same < key_count && keys[same] != label.key)
            same++;
        if (same == key_count) {
            keys[key_count++] = label.key;
            VEC_PUSH(&profile->labels, label);
        }
    }
    sample->first_label = (uint32_t)first;
    sample->label_count = (uint32_t)(profile->labels.count - first);
}

static struct profile *compact(struct profile *profile)
{
    struct profile *compacted = profile_compact(profile);
    profile_destroy(profile);
    return compacted;
}

/* Leaves `kept` stacks, and one more for all the others. */
static struct profile *fold_lightest(struct profile *profile, size_t kept,
                                     const struct push_target *target)
{
    uint32_t name = profile_intern(profile, ROLLUP_OTHER_STACKS);
    struct profile_line line = {
        .function = profile_add_function(profile, (struct profile_function){.name = name})};
    struct profile_sample other = {.first_frame = (uint32_t)profile->frames.count,
                                   .frame_count = 1};
    VEC_PUSH(&profile->frames, profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1));
    relabel(profile, &other, target);

    struct rollup_rank *order = rollup_rank(profile);
    for (size_t i = kept; i < profile->samples.count; i++)
        profile->samples.items[order[i].sample] = other;
    free(order);
    return compact(profile);
}

static struct profile *encode_within_limits(struct profile *profile,
                                            const struct push_target *target, struct buffer *raw)
{
    if (profile->samples.count > UPLOAD_MAX_SAMPLES)
        profile = fold_lightest(profile, UPLOAD_MAX_SAMPLES - 1, target);
    proto_encode(profile, raw);
    for (size_t kept = profile->samples.count; raw->size > UPLOAD_MAX_BYTES && kept > 0;) {
        kept = kept * (UPLOAD_MAX_BYTES - UPLOAD_MAX_BYTES / 10) / raw->size;
        profile = fold_lightest(profile, kept, target);
        raw->size = 0;
        proto_encode(profile, raw);
    }
    return profile;
}

/* Pyroscope passes over a part that has no file name. */
static void put_part(struct buffer *body, const char *boundary, const char *name, const void *data,
                     size_t size)
{
    buffer_printf(body,
                  "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n"
                  "Content-Type: " HTTP_BINARY "\r\n\r\n",
                  boundary, name, name);
    buffer_put(body, data, size);
    buffer_puts(body, "\r\n");
}

static void put_form(struct upload *upload, const struct buffer *raw, const struct buffer *config)
{
    struct buffer packed = {0};
    gzip_compress(raw->data, raw->size, &packed);
    char *boundary = xasprintf("sonde-%016" PRIx64, hash_bytes(packed.data, packed.size));
    buffer_printf(&upload->content_type, "Content-Type: multipart/form-data; boundary=%s",
                  boundary);
    put_part(&upload->body, boundary, "profile", packed.data, packed.size);
    if (config->size > 0)
        put_part(&upload->body, boundary, "sample_type_config", config->data, config->size);
    buffer_printf(&upload->body, "--%s--\r\n", boundary);
    free(boundary);
    buffer_free(&packed);
}

void upload_strip(struct profile *profile)
{
    /* Comments hold the command line, which is nothing for a shared store. */
    profile->comments.count = 0;
    VEC_EACH (sample, &profile->samples)
        relabel(profile, sample, &(struct push_target){0});
}

bool upload_build(struct upload *upload, const struct push_target *target, const char *name,
                  struct profile *profile)
{
    /* The server applies no patterns, and drops a whole sample for one negative value. */
    profile_apply_drop_frames(profile, NULL);
    VEC_EACH (value, &profile->values)
        *value = *value < 0 ? 0 : *value;
    upload_strip(profile);
    profile = rollup_fit(profile, (struct rollup_limits){.label_sets = UPLOAD_MAX_LABEL_SETS});
    name_types(profile, name);
    VEC_EACH (sample, &profile->samples)
        relabel(profile, sample, target);
    profile = compact(profile);

    bool has_samples = profile->samples.count > 0;
    if (has_samples) {
        struct buffer raw = {0};
        profile = encode_within_limits(profile, target, &raw);
        upload->raw_bytes = raw.size;
        struct buffer config = {0};
        put_type_config(&config, profile, name);
        put_form(upload, &raw, &config);
        buffer_free(&config);
        push_target_put_url(target, profile->time_ns, profile->time_ns + profile->duration_ns,
                            &upload->url);
        buffer_free(&raw);
    }
    profile_destroy(profile);
    return has_samples;
}

void upload_free(struct upload *upload)
{
    buffer_free(&upload->url);
    buffer_free(&upload->content_type);
    buffer_free(&upload->body);
}
