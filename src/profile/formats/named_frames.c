#include "profile/formats/named_frames.h"

#include <string.h>

#define UNKNOWN_NAME "<unknown>"

struct namer {
    struct named_frames *named;
    const struct profile *profile;
    void (*spell)(struct buffer *out, const char *text);
    uint32_t *known; /* By the profile's string index: the id + 1. */
    struct buffer scratch;
};

static uint32_t add_text(struct namer *namer, const char *text)
{
    namer->scratch.size = 0;
    namer->spell(&namer->scratch, text);
    return intern_add_text(&namer->named->texts, buffer_text(&namer->scratch));
}

static uint32_t add_string(struct namer *namer, uint32_t string)
{
    if (namer->known[string] == 0)
        namer->known[string] = 1 + add_text(namer, profile_text(namer->profile, string));
    return namer->known[string] - 1;
}

static uint32_t add_stand_in(struct namer *namer, uint32_t object)
{
    const char *path = profile_text(namer->profile, object);
    const char *slash = strrchr(path, '/');
    char *name = xasprintf("[%s]", slash ? slash + 1 : path);
    uint32_t text = add_text(namer, *path ? name : UNKNOWN_NAME);
    free(name);
    return text;
}

static void add_location(struct namer *namer, const struct profile_location *location)
{
    const struct profile *profile = namer->profile;
    uint32_t object = location->mapping == PROFILE_NO_MAPPING
                          ? 0
                          : profile->mappings.items[location->mapping].file;
    for (uint32_t i = 0; i == 0 || i < location->line_count; i++) {
        struct profile_line line = {0};
        struct profile_function function = {0};
        if (i < location->line_count) {
            line = profile->lines.items[location->first_line + i];
            function = profile->functions.items[line.function];
        }
        VEC_PUSH(&namer->named->frames,
                 {function.name ? add_string(namer, function.name) : add_stand_in(namer, object),
                  add_string(namer, function.file), add_string(namer, object), line.line});
    }
}

void named_frames_init(struct named_frames *named, const struct profile *profile,
                       void (*spell)(struct buffer *out, const char *text))
{
    struct namer namer = {.named = named, .profile = profile, .spell = spell};
    namer.known = xcalloc(intern_count(&profile->strings), sizeof *namer.known);
    add_string(&namer, 0);
    VEC_EACH (location, &profile->locations) {
        VEC_PUSH(&named->starts, named->frames.count);
        add_location(&namer, location);
    }
    VEC_PUSH(&named->starts, named->frames.count);
    free(namer.known);
    buffer_free(&namer.scratch);
}

void named_frames_expand(struct named_frames *named, const struct profile *profile, size_t sample)
{
    const uint32_t *locations = profile_frames(profile, sample);
    named->stack.count = 0;
    for (size_t i = 0; i < profile->samples.items[sample].frame_count; i++) {
        const uint32_t *start = &named->starts.items[locations[i]];
        for (uint32_t frame = start[0]; frame < start[1]; frame++)
            VEC_PUSH(&named->stack, named->frames.items[frame]);
    }
    if (named->stack.count == 0)
        VEC_PUSH(&named->stack, {.name = intern_add_text(&named->texts, UNKNOWN_NAME)});
}

void named_frames_free(struct named_frames *named)
{
    intern_free(&named->texts);
    VEC_FREE(&named->frames);
    VEC_FREE(&named->starts);
    VEC_FREE(&named->stack);
}
