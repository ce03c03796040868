#include "collector/output/builder.h"
#include "collector/threads/describe.h"
#include "collector/threads/print.h"

/* The report has one screen; the dump has the rest. */
enum { MOST_MEMBERS_REPORTED = 16 };

static void add_deadlocks(const struct survey *survey, struct profile *profile)
{
    struct facts facts = {0};
    struct buffer sentence = {0};
    VEC_EACH (deadlock, &survey->deadlocks.all) {
        VEC_EACH (member, &deadlock->members) {
            if (facts.deadlock.lines.count == MOST_MEMBERS_REPORTED)
                break;
            sentence.size = 0;
            describe_member(survey, &survey->rows.all.items[*member], &sentence);
            warnings_add(&facts.deadlock, "%s%s", buffer_text(&sentence),
                         deadlock->is_confirmed ? "" : " (as of when the wait began)");
        }
    }
    facts_write(&facts, profile);
    facts_free(&facts);
    buffer_free(&sentence);
}

/* Threads that are alike share a sample. A fiber that runs is counted as its thread. */
static void count_rows(const struct survey *survey, struct catalog *catalog, struct tally *alike)
{
    VEC_EACH (row, &survey->rows.all) {
        if (row_is_fiber(row) && row->slot.tid != 0)
            continue;
        struct tally_row one = {.key = row->key, .total.count = 1};
        one.key.word = catalog_add_text(catalog, row_state_name(row));
        one.key.detail = describe_is_locking(row) ? row->lock : 0;
        tally_add_row(alike, &one);
    }
}

struct profile *survey_profile(const struct survey *survey, struct catalog *catalog)
{
    struct tally alike = {0};
    count_rows(survey, catalog, &alike);

    struct builder builder;
    builder_init(&builder, catalog);
    if (survey->rows.all.count > 0)
        builder_set_executable(&builder, survey->rows.all.items->process->executable);
    profile_add_sample_type(builder.profile, "threads", "count");
    builder.profile->period_type = builder.profile->sample_types.items[0];
    builder.profile->period = 1;

    struct buffer lock = {0};
    VEC_EACH (group, &alike.rows) {
        lock.size = 0;
        if (group->key.detail != 0)
            catalog_put_lock_name(catalog, group->key.detail, &lock);
        builder_label_origin(&builder, &group->key);
        builder_label(&builder, "state", catalog_text(catalog, group->key.word));
        builder_label(&builder, "lock", buffer_text(&lock));
        builder_add_stack(&builder, group->key.stack, &(int64_t){(int64_t)group->total.count});
    }
    buffer_free(&lock);
    tally_clear(&alike);
    struct profile *profile = builder_finish(&builder);
    add_deadlocks(survey, profile);
    return profile;
}
