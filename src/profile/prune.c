#include "profile/prune.h"

#include <string.h>

#include "base/buffer.h"
#include "profile/filter.h"

enum pruning { CUT_NOTHING, CUT_CALLEES, CUT_WHOLE };

/* The length of a name without its parameters. */
static size_t simple_length(const char *name)
{
    static const char anonymous[] = "(anonymous namespace)";
    static const char call[] = "operator()";
    const char *at = name;
    while (*at != '\0') {
        if (*at == '(' && strncmp(at, anonymous, strlen(anonymous)) != 0)
            break;
        at += *at == 'o' && strncmp(at, call, strlen(call)) == 0 ? strlen(call) : 1;
    }
    return at - name;
}

/* For each function, whether its simple name matches `drop` and not `keep`. */
static bool *match_functions(const struct profile *profile, struct pattern *drop,
                             struct pattern *keep)
{
    bool *matches = xcalloc(profile->functions.count, sizeof *matches);
    struct buffer simple = {0};
    for (size_t i = 0; i < profile->functions.count; i++) {
        const char *name = profile_text(profile, profile->functions.items[i].name);
        if (*name == '\0')
            continue;
        name += *name == '.';
        simple.size = 0;
        buffer_put(&simple, name, simple_length(name));
        matches[i] = pattern_matches(drop, buffer_text(&simple)) &&
                     !pattern_matches(keep, buffer_text(&simple));
    }
    buffer_free(&simple);
    return matches;
}

static void drop_inner_lines(struct profile_location *location, uint32_t count)
{
    location->first_line += count;
    location->line_count -= count;
}

static void drop_leaf_frames(struct profile_sample *sample, uint32_t count)
{
    sample->first_frame += count;
    sample->frame_count -= count;
}

static enum pruning prune_location(const struct profile *profile, struct profile_location *location,
                                   const bool *matches)
{
    for (uint32_t i = location->line_count; i-- > 0;) {
        if (!matches[profile->lines.items[location->first_line + i].function])
            continue;
        if (i == location->line_count - 1)
            return CUT_WHOLE;
        drop_inner_lines(location, i + 1);
        return CUT_CALLEES;
    }
    return CUT_NOTHING;
}

/* Matches at the root are passed over: cutting there would leave nothing to charge. */
static void prune_sample(const struct profile *profile, struct profile_sample *sample,
                         const uint8_t *cuts)
{
    bool seen_caller = false;
    for (uint32_t i = sample->frame_count; i-- > 0;) {
        enum pruning cut = cuts[profile->frames.items[sample->first_frame + i]];
        if (cut == CUT_NOTHING) {
            seen_caller = true;
        } else if (seen_caller) {
            drop_leaf_frames(sample, cut == CUT_WHOLE ? i + 1 : i);
            return;
        }
    }
}

void profile_prune(struct profile *profile, struct pattern *drop, struct pattern *keep)
{
    bool *matches = match_functions(profile, drop, keep);
    uint8_t *cuts = xcalloc(profile->locations.count, sizeof *cuts);
    for (size_t i = 0; i < profile->locations.count; i++)
        cuts[i] = prune_location(profile, &profile->locations.items[i], matches);
    VEC_EACH (sample, &profile->samples)
        prune_sample(profile, sample, cuts);
    free(cuts);
    free(matches);
}

void profile_apply_drop_frames(struct profile *profile, struct warnings *warnings)
{
    if (profile->drop_frames == 0)
        return;
    struct error err;
    struct pattern *drop = pattern_compile_whole(profile_text(profile, profile->drop_frames), &err);
    struct pattern *keep = NULL;
    if (drop != NULL && profile->keep_frames != 0)
        keep = pattern_compile_whole(profile_text(profile, profile->keep_frames), &err);
    if (drop != NULL && (keep != NULL || profile->keep_frames == 0))
        profile_prune(profile, drop, keep);
    else
        warnings_add(warnings, "the profile's drop_frames is ignored: %s", err.message);
    pattern_destroy(drop);
    pattern_destroy(keep);
}

bool prune_from(struct profile *profile, struct pattern *pattern)
{
    bool *matches = match_functions(profile, pattern, NULL);
    bool *is_cut = xcalloc(profile->locations.count, sizeof *is_cut);
    bool any = false;
    for (size_t index = 0; index < profile->locations.count; index++) {
        struct profile_location *location = &profile->locations.items[index];
        uint32_t inner = 0;
        while (inner < location->line_count &&
               !matches[profile->lines.items[location->first_line + inner].function])
            inner++;
        if (inner < location->line_count) {
            drop_inner_lines(location, inner);
            is_cut[index] = any = true;
        }
    }
    VEC_EACH (sample, &profile->samples) {
        uint32_t callees = 0;
        while (callees < sample->frame_count &&
               !is_cut[profile->frames.items[sample->first_frame + callees]])
            callees++;
        if (callees < sample->frame_count)
            drop_leaf_frames(sample, callees);
    }
    free(is_cut);
    free(matches);
    return any;
}
