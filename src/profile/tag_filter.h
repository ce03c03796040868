/* tag_filter.h: the filters that read labels. Private to filter.c; not signal-safe. */
#ifndef SONDE_PROFILE_TAG_FILTER_H
#define SONDE_PROFILE_TAG_FILTER_H

#include "profile/filter.h"

struct tag_filters;

/* Compiles tagfocus, tagignore, tagshow and taghide. NULL if one is invalid. */
struct tag_filters *tag_filters_create(const struct profile_filters *filters, struct error *err);

void tag_filters_apply(struct tag_filters *tags, struct profile *profile);

/* Warns of each that matched nothing, and destroys them. Accepts NULL. */
void tag_filters_finish(struct tag_filters *tags, struct warnings *warnings);

/* Applies tagroot and tagleaf. */
void tag_frames_add(struct profile *profile, const struct profile_filters *filters,
                    struct warnings *warnings);

#endif
