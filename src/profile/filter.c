/* Each filter first decides about every location, so that the pass over the samples only has to
 * look up one byte for each frame. */
#include "profile/filter.h"

#include "profile/matcher.h"
#include "profile/prune.h"
#include "profile/tag_filter.h"

enum { FOCUSED = 1, IGNORED = 2, HIDDEN = 4 };

struct compiled_filters {
    struct matcher focus, ignore, hide, show, show_from, prune_from;
    struct tag_filters *tags;
};

static bool compile(struct compiled_filters *compiled, const struct profile_filters *filters,
                    struct error *err)
{
    compiled->tags = tag_filters_create(filters, err);
    return compiled->tags != NULL && matcher_init(&compiled->focus, "focus", filters->focus, err) &&
           matcher_init(&compiled->ignore, "ignore", filters->ignore, err) &&
           matcher_init(&compiled->hide, "hide", filters->hide, err) &&
           matcher_init(&compiled->show, "show", filters->show, err) &&
           matcher_init(&compiled->show_from, "show_from", filters->show_from, err) &&
           matcher_init(&compiled->prune_from, "prune_from", filters->prune_from, err);
}

static void finish(struct compiled_filters *compiled, struct warnings *warnings)
{
    matcher_finish(&compiled->focus, warnings);
    matcher_finish(&compiled->ignore, warnings);
    matcher_finish(&compiled->hide, warnings);
    matcher_finish(&compiled->show, warnings);
    matcher_finish(&compiled->show_from, warnings);
    tag_filters_finish(compiled->tags, warnings);
    matcher_finish(&compiled->prune_from, warnings);
}

static bool mapping_matches(struct matcher *matcher, const struct profile *profile,
                            const struct profile_location *location)
{
    return location->mapping != PROFILE_NO_MAPPING &&
           matcher_test(matcher, profile, profile->mappings.items[location->mapping].file);
}

static bool line_matches(struct matcher *matcher, const struct profile *profile, size_t line)
{
    const struct profile_function *function =
        &profile->functions.items[profile->lines.items[line].function];
    return matcher_test(matcher, profile, function->name) ||
           matcher_test(matcher, profile, function->file);
}

static bool location_matches(struct matcher *matcher, const struct profile *profile,
                             const struct profile_location *location)
{
    if (matcher->pattern == NULL)
        return false;
    bool matches = mapping_matches(matcher, profile, location);
    for (size_t i = 0; !matches && i < location->line_count; i++)
        matches = line_matches(matcher, profile, location->first_line + i);
    matcher->was_useful |= matches;
    return matches;
}

/* Keeps the lines that match, or those that do not. A mapping that matches speaks for all its
 * lines. Returns whether any are left. */
static bool keep_lines(struct matcher *matcher, bool matching, struct profile *profile,
                       struct profile_location *location)
{
    bool all_match = mapping_matches(matcher, profile, location);
    size_t first = profile->lines.count;
    for (size_t i = location->first_line; i < location->first_line + location->line_count; i++)
        if ((all_match || line_matches(matcher, profile, i)) == matching)
            VEC_PUSH(&profile->lines, profile->lines.items[i]);
    location->first_line = first;
    location->line_count = profile->lines.count - first;
    return location->line_count > 0;
}

static uint8_t judge_location(struct compiled_filters *filters, struct profile *profile,
                              struct profile_location *location)
{
    uint8_t verdict = 0;
    if (location_matches(&filters->ignore, profile, location))
        verdict = IGNORED;
    else if (!filters->focus.pattern || location_matches(&filters->focus, profile, location))
        verdict = FOCUSED;
    if (location_matches(&filters->hide, profile, location) &&
        !keep_lines(&filters->hide, false, profile, location))
        verdict |= HIDDEN;
    if (filters->show.pattern != NULL) {
        bool shown = keep_lines(&filters->show, true, profile, location);
        filters->show.was_useful |= shown;
        verdict |= shown ? 0 : HIDDEN;
    }
    return verdict;
}

static bool keep_by_name(struct profile *profile, size_t index, void *context)
{
    const uint8_t *verdicts = context;
    struct profile_sample *sample = &profile->samples.items[index];
    uint32_t *frames = profile_frames(profile, index);
    uint8_t seen = 0;
    uint32_t kept = 0;
    for (size_t i = 0, count = sample->frame_count; i < count; i++) {
        uint8_t verdict = verdicts[frames[i]];
        seen |= verdict;
        frames[kept] = frames[i];
        kept += !(verdict & HIDDEN);
    }
    sample->frame_count = kept;
    return kept > 0 && (seen & (FOCUSED | IGNORED)) == FOCUSED;
}

static void filter_by_name(struct compiled_filters *filters, struct profile *profile)
{
    uint8_t *verdicts = xcalloc(profile->locations.count, sizeof *verdicts);
    for (size_t i = 0; i < profile->locations.count; i++)
        verdicts[i] = judge_location(filters, profile, &profile->locations.items[i]);
    profile_retain_samples(profile, keep_by_name, verdicts);
    free(verdicts);
}

/* Whether the location can be a new root; if so, lines outside the match are removed. */
static bool make_root(struct matcher *matcher, const struct profile *profile,
                      struct profile_location *location)
{
    if (mapping_matches(matcher, profile, location))
        return true;
    for (uint32_t count = location->line_count; count > 0; count--) {
        if (line_matches(matcher, profile, location->first_line + count - 1)) {
            location->line_count = count;
            return true;
        }
    }
    return false;
}

static bool keep_from_root(struct profile *profile, size_t index, void *context)
{
    const bool *is_root = context;
    struct profile_sample *sample = &profile->samples.items[index];
    const uint32_t *frames = profile_frames(profile, index);
    while (sample->frame_count > 0 && !is_root[frames[sample->frame_count - 1]])
        sample->frame_count--;
    return sample->frame_count > 0;
}

static void show_from(struct matcher *matcher, struct profile *profile)
{
    bool *is_root = xcalloc(profile->locations.count, sizeof *is_root);
    for (size_t i = 0; i < profile->locations.count; i++) {
        is_root[i] = make_root(matcher, profile, &profile->locations.items[i]);
        matcher->was_useful |= is_root[i];
    }
    profile_retain_samples(profile, keep_from_root, is_root);
    free(is_root);
}

bool profile_filters_check(const struct profile_filters *filters, struct error *err)
{
    struct compiled_filters compiled = {0};
    bool valid = compile(&compiled, filters, err);
    finish(&compiled, NULL);
    return valid;
}

bool profile_filter(struct profile *profile, const struct profile_filters *filters,
                    struct warnings *warnings, struct error *err)
{
    struct compiled_filters compiled = {0};
    if (!compile(&compiled, filters, err)) {
        finish(&compiled, NULL);
        return false;
    }
    tag_frames_add(profile, filters, warnings);
    if (compiled.focus.pattern || compiled.ignore.pattern || compiled.hide.pattern ||
        compiled.show.pattern)
        filter_by_name(&compiled, profile);
    if (compiled.show_from.pattern)
        show_from(&compiled.show_from, profile);
    tag_filters_apply(compiled.tags, profile);
    if (compiled.prune_from.pattern)
        compiled.prune_from.was_useful = prune_from(profile, compiled.prune_from.pattern);
    finish(&compiled, warnings);
    return true;
}
