/* upload.h: one profile as a request that Pyroscope accepts. Not signal-safe. */
#ifndef SONDE_SERVICE_PUSH_UPLOAD_H
#define SONDE_SERVICE_PUSH_UPLOAD_H

#include "profile/profile.h"
#include "service/push/target.h"

/* Pyroscope's defaults. Its size limit is 4 MiB, but nothing above its burst ever gets in. */
enum { UPLOAD_MAX_SAMPLES = 16000, UPLOAD_MAX_BYTES = 1900000 };

/* Each set of labels is a series, and a tenant may have 5,000 for all its profiles. */
enum { UPLOAD_MAX_LABEL_SETS = 250 };

struct upload {
    struct buffer url, content_type, body;
    size_t raw_bytes; /* Of the profile before compression, which the rate limit counts. */
};

/* Fills a zeroed upload from Sonde's profile `name`, and destroys the profile. False, with
 * nothing to free, if the profile has nothing to tell. */
bool upload_build(struct upload *upload, const struct push_target *target, const char *name,
                  struct profile *profile);

/* Removes the comments, and makes the labels such as Pyroscope takes. Equal samples stay apart. */
void upload_strip(struct profile *profile);

void upload_free(struct upload *upload);

#endif
