/* findings_builder.h: findings while they are being worked out, and the parts that add to them.
 * Private to this folder. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_FINDINGS_BUILDER_H
#define SONDE_REPORT_FINDINGS_FINDINGS_BUILDER_H

#include "profile/metadata.h"
#include "report/findings/ranking.h"

struct findings_builder {
    struct findings *findings;
    const struct findings_options *options;
    struct metadata metadata; /* Zero for another tool's profile. */
    size_t recording_count;   /* Above 1 if they were merged. */
    /* For each file, the largest share of a result that its unnamed functions take. */
    struct intern unnamed_files;
    VEC(double) unnamed_shares;
    struct warnings allocator_notes; /* They wait for the other notes. */
};

/* A profile, and its name in a recording or NULL. `profile` is NULL if the recording lacks it. */
struct named_profile {
    const char *name;
    const struct profile *profile;
};

/* Text that lives as long as the findings. */
const char *finding_text(struct findings_builder *builder, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Adds an alert or a note. */
void findings_add_remark(struct findings_builder *builder, enum finding_level level, const char *id,
                         const char *title, const char *format, ...) PRINTF_LIKE(5, 6);

/* Whether the profile is empty because nothing recorded it: its `rate` is 0, or the agent never
 * ran. An alert or a note says so, and a result of zero would mislead. */
bool findings_was_off(const struct findings_builder *builder, struct named_profile input,
                      int64_t rate);

/* Opens one sample type, or with NULL the default. False if the profile has no such type. */
bool findings_open_view(const struct findings_builder *builder, struct named_profile input,
                        const char *type, struct view *view);

/* A result with rows from the view. Give it an id, a title and a text with findings_add_result. */
struct finding finding_result(struct findings_builder *builder, struct named_profile input,
                              const struct view *view, struct ranking_request request);

/* Adds the result, with `text` followed by the share folded. Frees `text`. */
void findings_add_result(struct findings_builder *builder, struct finding result, const char *id,
                         const char *title, struct buffer *text);

/* "4.2%", "37%", "<0.1%". */
struct short_text finding_share(int64_t part, int64_t whole);

/* A value in a sample type's unit, as findings spell it. */
struct short_text finding_amount(int64_t value, const char *unit);

/* breakdown.c */
typedef VEC(struct finding_row) finding_row_list;

/* A row for each name. Empty when zeroed. */
struct row_sums {
    struct intern names;
    finding_row_list rows;
};

void row_sums_add(struct row_sums *sums, const char *name, int64_t value);
void row_sums_free(struct row_sums *sums);

/* Adds a result with the total of `whole` and copies of the heaviest rows, which it sorts.
 * Without `text`, the first few rows are the text. */
void findings_add_breakdown(struct findings_builder *builder, struct finding whole,
                            finding_row_list *rows, const char *id, const char *title,
                            const char *text);

/* If processes in `whole`, which is of `view`, have set titles, divides it by those. */
void findings_add_titles(struct findings_builder *builder, const struct view *view,
                         struct finding whole);

/* flat.c: if no function stands out in `whole`, which is of `view`, adds phases and libraries. */
void findings_explain_flat(struct findings_builder *builder, struct named_profile input,
                           const struct view *view, struct finding whole);

/* unnamed.c: the first is for each whole view, and the second comes once, after the results. */
void findings_weigh_unnamed(struct findings_builder *builder, const struct profile *profile,
                            const struct view *view);
void findings_note_symbols(struct findings_builder *builder);

/* generated.c: for the view of CPU time. */
void findings_note_generated(struct findings_builder *builder, const struct view *view);

/* results.c */
void findings_add_cpu(struct findings_builder *builder, struct named_profile cpu);
void findings_add_live_heap(struct findings_builder *builder, struct named_profile heap);
void findings_add_peak_heap(struct findings_builder *builder, struct named_profile peak);
void findings_add_allocations(struct findings_builder *builder, struct named_profile heap);
void findings_add_plain(struct findings_builder *builder, struct named_profile input,
                        const char *id, const char *title);

/* resident.c. The first says whether the program was, or may have been, short of memory; call it
 * after the alerts. Unless the table `is_needed`, it is added only if much of it is not heap. */
bool findings_lack_memory(const struct findings_builder *builder);
void findings_add_resident(struct findings_builder *builder, struct named_profile input,
                           bool is_needed);

/* waits.c */
void findings_add_locks(struct findings_builder *builder, struct named_profile mutex,
                        struct named_profile block);
void findings_add_waits(struct findings_builder *builder, struct named_profile block);

/* remarks.c: from the metadata. The notes come after the results, which they read. */
void findings_add_alerts(struct findings_builder *builder);
void findings_add_notes(struct findings_builder *builder);

/* Whether an alert says that the heap profiles miss some allocator's blocks. */
bool findings_miss_heap(const struct findings_builder *builder);

/* Whether a program was read from outside, so its heap and locks are not all seen. */
bool findings_lack_agent(const struct findings_builder *builder);

#endif
