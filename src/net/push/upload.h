/* upload.h: one profile as a request that Pyroscope accepts. Not signal-safe. */
#ifndef SONDE_NET_PUSH_UPLOAD_H
#define SONDE_NET_PUSH_UPLOAD_H

#include "net/push/target.h"
#include "profile/profile.h"

/* Pyroscope's defaults. Its size limit is 4 MiB, but nothing above its burst ever gets in. */
enum { UPLOAD_MAX_SAMPLES = 16000, UPLOAD_MAX_BYTES = 1900000 };

/* Stands for the lightest stacks of a profile that was too large, so that totals stay right. */
#define UPLOAD_OTHER_STACKS "[other stacks]"

struct upload {
    struct buffer url, content_type, body;
    size_t raw_bytes; /* Of the profile before compression, which the rate limit counts. */
};

/* Fills a zeroed upload from Sonde's profile `name`, and destroys the profile. False, with
 * nothing to free, if the profile has nothing to tell. */
bool upload_build(struct upload *upload, const struct push_target *target, const char *name,
                  struct profile *profile);

void upload_free(struct upload *upload);

#endif
