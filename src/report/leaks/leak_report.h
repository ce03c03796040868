/* leak_report.h: what the profiles `lost` and `kept` say, as data, as text and as JSON.
 * All text belongs to the report, and may be other people's. Not signal-safe. */
#ifndef SONDE_REPORT_LEAKS_LEAK_REPORT_H
#define SONDE_REPORT_LEAKS_LEAK_REPORT_H

#include "base/json.h"
#include "profile/leak_summary.h"
#include "report/print/text_output.h"

struct leak_amount {
    int64_t objects, bytes;
};

/* Blocks with one allocating stack, and unless they are lost, one path of owners. */
struct leak_row {
    struct leak_amount amount;
    int64_t indirect_bytes;  /* Of lost blocks: the part that other lost blocks point to. */
    const char *const *path; /* The root first. Of lost blocks: their class or size, or nothing. */
    size_t depth;
    const char *allocated_by; /* "f (a.c:1) < g (a.c:9)"; "" if none of them was sampled. */
};

/* The blocks of one root, or of one reason to be undecided. The lost are one group. */
struct leak_group {
    const char *name;   /* Of the root; else the reason, or "". */
    const char *kind;   /* LEAK_LABEL_ROOT's value, or "". */
    const char *thread; /* Or "". */
    struct leak_amount amount;
    VEC(struct leak_row) rows; /* Largest first. */
};

struct leak_section {
    struct leak_amount amount;
    VEC(struct leak_group) groups; /* Largest first. */
};

/* Empty when zeroed. */
struct leak_report {
    struct leak_summary summary;
    struct leak_section lost, kept, undecided;
    struct intern texts, groups, rows;
    VEC(uint32_t) group_places, row_places; /* In their lists, by id, until they are sorted. */
};

/* Adds a profile of either kind, or one with the samples of both. False if it is no such thing. */
bool leak_report_add(struct leak_report *report, const struct profile *profile, struct error *err);

/* Call it after the last profile, and before anything below. */
void leak_report_sort(struct leak_report *report);

/* Shows at most `row_count` rows or groups of each section. */
void leak_report_print(struct text_output *output, const struct leak_report *report,
                       size_t row_count, size_t columns);

/* One object, the member `key` or a value of its own, as docs/leaks.md describes it. */
void leak_report_put_json(struct json *json, const char *key, const struct leak_report *report,
                          size_t row_count);

void leak_report_free(struct leak_report *report);

#endif
