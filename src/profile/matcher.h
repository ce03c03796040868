/* matcher.h: a filter's pattern with its answers for one profile's strings, so that each string
 * is matched once. Private to the filters; not signal-safe. */
#ifndef SONDE_PROFILE_MATCHER_H
#define SONDE_PROFILE_MATCHER_H

#include "base/warnings.h"
#include "profile/pattern.h"
#include "profile/profile.h"

/* Off, matching nothing, when zeroed. */
struct matcher {
    const char *option, *expression;
    struct pattern *pattern;
    VEC(uint8_t) answers; /* By string index. */
    bool was_useful;      /* Set by the filter, once it has applied to something. */
};

/* An `expression` that is NULL or "" leaves the matcher off. Errors name `option`. */
bool matcher_init(struct matcher *matcher, const char *option, const char *expression,
                  struct error *err);

bool matcher_test(struct matcher *matcher, const struct profile *profile, uint32_t string);

/* Warns if the matcher was on and of no use, or gave up on some text; then frees it. */
void matcher_finish(struct matcher *matcher, struct warnings *warnings);

#endif
