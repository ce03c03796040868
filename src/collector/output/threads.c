#include "collector/output/builder.h"
#include "collector/output/describe.h"
#include "collector/output/threads.h"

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

static struct profile *survey_profile(const struct survey *survey, struct catalog *catalog)
{
    struct tally alike = {0};
    count_rows(survey, catalog, &alike);

    struct builder builder;
    builder_init(&builder, catalog);
    if (survey->rows.all.count > 0)
        builder_set_executable(&builder, survey->rows.all.items->process->threads->executable);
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

struct profile *query_thread_profile(struct sources *sources, pid_t pid, bool at_end)
{
    struct survey survey = {0};
    threads_begin_survey(sources->threads, pid, at_end, LOOK_HOLDERS, &survey);
    struct profile *profile = survey_profile(&survey, sources->store->catalog);
    threads_end_survey(sources->threads, &survey);
    return profile;
}

bool query_thread_dump(struct sources *sources, pid_t pid, enum threads_format format, size_t limit,
                       struct buffer *out)
{
    struct survey survey = {0};
    sources_sync(sources);
    threads_begin_survey(sources->threads, pid, false, LOOK_EVERYTHING, &survey);
    (format == THREADS_JSON ? survey_print_json : survey_print_text)(&survey, limit, out);
    threads_end_survey(sources->threads, &survey);
    return out->size <= limit;
}

bool query_save_thread_dumps(struct sources *sources, struct save *save, bool at_end,
                             struct error *err)
{
    struct survey survey = {0};
    struct buffer text = {0};
    struct buffer json = {0};
    threads_begin_survey(sources->threads, 0, at_end, LOOK_HOLDERS, &survey);
    survey_print_text(&survey, SIZE_MAX, &text);
    survey_print_json(&survey, SIZE_MAX, &json);
    threads_end_survey(sources->threads, &survey);
    bool is_added = save_add(save, THREADS_TEXT_FILE, &text, err) &&
                    save_add(save, THREADS_JSON_FILE, &json, err);
    buffer_free(&text);
    buffer_free(&json);
    return is_added;
}
