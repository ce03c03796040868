/* changes.h: what changed between two recordings, on one screen. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_CHANGES_H
#define SONDE_REPORT_FINDINGS_CHANGES_H

#include "report/diff.h"
#include "report/print/text_output.h"

struct change_topic {
    const char *id;      /* As the finding's. */
    const char *title;   /* NULL for the sample type. */
    const char *profile; /* What --profile takes, or NULL. */
    const char *remark;  /* May be NULL. */
};

struct change_section {
    struct change_topic topic;
    const struct diff *diff; /* With its means. */
    const struct run_set *runs;
};

struct changes {
    const struct change_section *sections; /* At least one, and all of the same runs. */
    size_t count;
    const char *operands; /* For `sonde diff`: quoted, and each after a space. */
    size_t row_count;     /* Of each section. */
};

/* Both append to the output. Only functions that changed beyond noise are listed. */
void print_changes(struct text_output *output, const struct changes *changes);
void print_changes_json(struct text_output *output, const struct changes *changes);

#endif
