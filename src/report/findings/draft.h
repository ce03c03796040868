/* draft.h: findings while they are being worked out, and the parts that add to them.
 * Private to this folder. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_DRAFT_H
#define SONDE_REPORT_FINDINGS_DRAFT_H

#include "profile/facts.h"
#include "report/findings/ranking.h"

struct draft {
    struct findings *findings;
    const struct findings_options *options;
    struct facts facts;     /* Zero for another tool's profile. */
    size_t recording_count; /* Above 1 if they were merged. */
};

/* A profile, and its name in a recording or NULL. `profile` is NULL if the recording lacks it. */
struct evidence {
    const char *name;
    const struct profile *profile;
};

/* Text that lives as long as the findings. */
const char *draft_text(struct draft *draft, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds an alert or a note. */
void draft_remark(struct draft *draft, enum finding_level level, const char *id, const char *title,
                  const char *format, ...) PRINTF_LIKE(5, 6);

/* Whether the profile is empty because nothing recorded it: its `rate` is 0, or the agent never
 * ran. An alert or a note says so, and a result of zero would mislead. */
bool draft_was_off(const struct draft *draft, struct evidence evidence, int64_t rate);

/* Opens one sample type, or with NULL the default. False if the evidence has no such type. */
bool draft_open(const struct draft *draft, struct evidence evidence, const char *type,
                struct view *view);

/* A result with rows from the view. Give it an id, a title and a text with draft_add. */
struct finding draft_result(struct draft *draft, struct evidence evidence, const struct view *view,
                            struct ranking_request request);

/* Adds the result, with `text` followed by the share folded. Frees `text`. */
void draft_add(struct draft *draft, struct finding result, const char *id, const char *title,
               struct buffer *text);

/* "4.2%", "37%", "<0.1%". */
struct short_text draft_share(int64_t part, int64_t whole);

/* A value in a sample type's unit, as findings spell it. */
struct short_text draft_amount(int64_t value, const char *unit);

/* results.c */
void draft_cpu(struct draft *draft, struct evidence cpu);
void draft_live_heap(struct draft *draft, struct evidence heap);
void draft_peak_heap(struct draft *draft, struct evidence peak);
void draft_allocations(struct draft *draft, struct evidence heap);
void draft_plain(struct draft *draft, struct evidence evidence, const char *id, const char *title);

/* waits.c */
void draft_locks(struct draft *draft, struct evidence mutex, struct evidence block);
void draft_waits(struct draft *draft, struct evidence block);

/* remarks.c: from the facts. The notes come after the results, which they read. */
void draft_alerts(struct draft *draft);
void draft_notes(struct draft *draft);

#endif
