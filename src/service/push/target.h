/* target.h: where profiles are pushed, and as which series, in the terms of Pyroscope's
 * POST /ingest. Not signal-safe. */
#ifndef SONDE_SERVICE_PUSH_TARGET_H
#define SONDE_SERVICE_PUSH_TARGET_H

#include "http/message.h"
#include "settings/settings.h"

/* Pyroscope allows 30 labels on a series, and adds some of its own. */
enum { PUSH_MAX_LABELS = 24, PUSH_MAX_OWN_LABELS = 20, PUSH_MAX_VALUE_BYTES = 2048 };

struct push_target {
    const char *url;         /* Of /ingest, with any credentials. */
    const char *public_url;  /* For messages. */
    const char *credentials; /* Or NULL. */
    const char *tenant;      /* The whole header line, or NULL. */
    const char *trusted;     /* A file of certificates, or NULL for the system's. */
    const char *service;     /* NULL until the program's name is known. */
    VEC(struct http_field) labels;
    struct arena storage;
};

/* Checks and copies the push settings into a zeroed target, which the caller frees either way. */
bool push_target_init(struct push_target *target, const struct settings *settings,
                      struct error *err);

void push_target_free(struct push_target *target);

/* Names the service, replacing the characters that Pyroscope refuses. */
void push_target_set_service(struct push_target *target, const char *name);

/* Appends the URL for an interval, given in Unix time. */
void push_target_put_url(const struct push_target *target, int64_t from_ns, int64_t until_ns,
                         struct buffer *out);

/* Whether a label's value can stand in the URL. The others travel on each sample. */
bool push_value_fits_url(const char *value);

/* Append a label's key and its value as Pyroscope accepts them. */
void push_put_key(struct buffer *out, const char *key);
void push_put_value(struct buffer *out, const char *value);

#endif
