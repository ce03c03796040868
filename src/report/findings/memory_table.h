/* memory_table.h: the table of resident memory, as data, text and JSON.
 *
 * It is read from the profile `resident` (profile/resident.h). Its text may be other people's:
 * escape it where it is shown. Not signal-safe.
 */
#ifndef SONDE_REPORT_FINDINGS_MEMORY_TABLE_H
#define SONDE_REPORT_FINDINGS_MEMORY_TABLE_H

#include "base/json.h"
#include "profile/metadata.h"
#include "profile/resident.h"
#include "report/findings/findings.h"
#include "report/print/text_output.h"

/* What one allocator keeps beside the live blocks. */
struct allocator_account {
    int64_t bytes, kinds[KEPT_COUNT];
    struct finding_rows pins; /* The sites whose few blocks hold pages, with the bytes held... */
    int64_t pinning_bytes;    /* ...and the bytes of those blocks. */
    bool is_fragmented;
    bool is_notable;
    const char *remedy; /* The setting or call that returns most of it; or NULL. */
    const char *text;   /* The finding, in sentences. */
};

struct memory_moment {
    bool exists, is_at_exit;
    int64_t at_ns, processes; /* `at_ns` is 0 where there is no recording. */
    int64_t resident_bytes;
    struct finding_rows parts[PART_COUNT]; /* Their totals sum to that. */
    struct finding_rows largest; /* Of all parts. The reason is its part, "kept" or "pins". */
    struct allocator_account allocators[MALLOC_COUNT];
    VEC(const char *) notes; /* What could not be split, and the cure. */
};

struct memory_table {
    struct metadata metadata;
    struct memory_moment moments[MOMENT_COUNT];
    struct arena storage;
};

/* Fills a zeroed table, with at most `row_count` rows in each list. False if the profile is of
 * another kind, or has no moment. Free it in either case. */
bool memory_table_read(struct memory_table *table, const struct profile *profile, size_t row_count,
                       struct error *err);
void memory_table_free(struct memory_table *table);

/* memory_advice.c: fills in the verdicts and sentences, from the figures. */
void memory_moment_advise(struct memory_table *table, struct memory_moment *moment);

/* memory_print.c. Each starts with the moment `first`, which must exist. The JSON is one object,
 * the member `key` or a value of its own, as docs/memory.md describes it. */
void memory_table_print(struct text_output *output, const struct memory_table *table,
                        enum resident_moment first, size_t columns);
void memory_table_put_json(struct json *json, const char *key, const struct memory_table *table,
                           enum resident_moment first);

/* Appends "1.20 GiB in 3 processes, at its peak (4.10 s from the start)". */
void memory_table_put_summary(struct buffer *out, const struct memory_table *table,
                              enum resident_moment moment);

#endif
