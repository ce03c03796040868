#include "profile/matcher.h"

enum match_result { UNTRIED, NO, YES };

bool matcher_init(struct matcher *matcher, const char *option, const char *expression,
                  struct error *err)
{
    *matcher = (struct matcher){.option = option, .expression = expression};
    if (expression == NULL || *expression == '\0')
        return true;
    matcher->pattern = pattern_compile(expression, err);
    return matcher->pattern != NULL || error_prefix(err, "-%s", option);
}

bool matcher_test(struct matcher *matcher, const struct profile *profile, uint32_t string)
{
    if (matcher->pattern == NULL)
        return false;
    while (matcher->answers.count <= string)
        VEC_PUSH(&matcher->answers, UNTRIED);
    uint8_t *answer = &matcher->answers.items[string];
    if (*answer == UNTRIED)
        *answer = pattern_matches(matcher->pattern, profile_text(profile, string)) ? YES : NO;
    return *answer == YES;
}

void matcher_finish(struct matcher *matcher, struct warnings *warnings)
{
    if (pattern_gave_up(matcher->pattern))
        warnings_add(warnings, "-%s=%s is too complex for some names, which count as no match",
                     matcher->option, matcher->expression);
    if (matcher->pattern != NULL && !matcher->was_useful)
        warnings_add(warnings, "-%s=%s matched no samples", matcher->option, matcher->expression);
    pattern_destroy(matcher->pattern);
    VEC_FREE(&matcher->answers);
}
