/* step_writer.h: turns the rows of steps into a history's entries and curves.
 *
 * A row is named when it is first seen. Its values are rounded as running sums, just as a whole
 * recording's profile rounds them, so the two agree to the unit and a freed block leaves nothing.
 * One thread at a time; hold no lock of the store's. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_STEP_WRITER_H
#define SONDE_COLLECTOR_OUTPUT_STEP_WRITER_H

#include "collector/sources/sources.h"
#include "history/file/curve_table.h"
#include "history/write/keeper.h"

struct named_rows {
    struct sample_table sums;
    VEC(uint32_t) series; /* By row; 0 for one that its profile leaves out. */
};

struct step_writer {
    struct sources *sources;
    struct history_writer *history;
    struct named_rows kinds[KIND_COUNT];
    size_t bytes_after_trim;
    struct {
        uint32_t series;
        enum kind_id kind; /* With `type`, what it is the total of; or KIND_COUNT. */
        size_t type;
        int64_t level;
    } curves[CURVE_COUNT];
};

void step_writer_init(struct step_writer *writer, struct sources *sources,
                      struct history_writer *history);
void step_writer_free(struct step_writer *writer);

/* Leaves the steps fit only to be freed. */
void step_writer_add(struct step_writer *writer, const step_list *steps);

/* Makes what is live in the history equal to `live`, from the step of `at_ns` on. Frees `live`. */
void step_writer_restate(struct step_writer *writer, struct step *live, int64_t at_ns);

/* Follows a rewrite of the history by history_keeper_commit. */
void step_writer_renumber(struct step_writer *writer, const struct name_copy *renumbered);

/* Forgets the rows that hold nothing live, if there are very many. Their fractions are lost. */
void step_writer_trim(struct step_writer *writer);

#endif
