#include "collector/sources/memory/look.h"

#include <errno.h>
#include <string.h>

#include "collector/sources/memory/survey.h"
#include "inspect/usage.h"

/* A program may map any number of files, and the dictionary keeps each name. */
enum { SMALLEST_NAMED_FILE = 256 << 10 };

/* The kernel's quick count may lag by this much. */
enum { COUNT_SLACK = 1 << 20, ATTEMPTS = 3 };

struct memory_look *look_create(void)
{
    struct memory_look *look = xcalloc(1, sizeof *look);
    look->references = 1;
    look->time_ns = clock_ns(CLOCK_MONOTONIC);
    return look;
}

void look_release(struct memory_look *look)
{
    if (look == NULL || --look->references > 0)
        return;
    sample_table_clear(&look->parts);
    sample_table_clear(&look->mappings);
    free(look);
}

void look_context_free(struct look_context *context)
{
    map_free(&context->seen_pages);
    map_free(&context->seen_mappings);
}

struct sample_key survey_key(const struct survey *survey, enum memory_part part,
                             enum malloc_id allocator, const char *detail)
{
    return (struct sample_key){
        .stack = LOOK_NO_STACK,
        .process = survey->subject->name,
        .pid = survey->subject->pid,
        .state = detail != NULL ? dictionary_add_text(survey->context->dictionary, detail) : 0,
        .reason = LOOK_REASON(part, allocator),
    };
}

void survey_count(struct survey *survey, struct sample_key key, int64_t bytes, int64_t live_bytes)
{
    if (bytes <= 0)
        return;
    sample_table_add_row(&survey->look->parts,
                         &(struct sample_row){key, .total = {(double)live_bytes, (double)bytes}});
    survey->look->resident_bytes += bytes;
}

static const char *why_unknown(const struct survey *survey)
{
    if (survey->pages.memory < 0)
        return "private memory that may not be read without the right to ptrace";
    return survey->subject->agent == AGENT_ABSENT ? "private memory, mapped with no agent there"
           : survey->subject->agent == AGENT_CAME_LATE
               ? "private memory, mapped before the agent came"
               : "private memory, mapped without a call of libc's mmap";
}

static const char *detail_of(const struct survey *survey, const struct memory_region *region,
                             int64_t bytes)
{
    if (region->part == PART_UNKNOWN)
        return why_unknown(survey);
    if (region->is_recorded || (region->part != PART_FILES && region->part != PART_SHARED))
        return NULL;
    const struct proc_mapping *mapping = &survey->pages.map.mappings.items[region->index];
    if (bytes < SMALLEST_NAMED_FILE)
        return region->part == PART_FILES ? "small parts of files" : "small shared mappings";
    return strstr(mapping->path, "/dev/zero") == mapping->path ? "anonymous shared memory"
                                                               : basename(mapping->path);
}

static void count_regions(struct survey *survey)
{
    VEC_EACH (region, &survey->regions) {
        int64_t bytes =
            region->part == PART_ALLOCATOR
                ? 0
                : (int64_t)page_runs_bytes(&survey->pages.counted, region->start, region->end);
        if (bytes == 0)
            continue;
        struct sample_key key =
            survey_key(survey, region->part, MALLOC_OTHER, detail_of(survey, region, bytes));
        if (region->is_recorded)
            key.stack = survey->subject->mappings.items[region->index].stack;
        survey_count(survey, key, bytes, 0);
    }
    survey_count_heap(survey);
    survey_count(survey,
                 survey_key(survey, PART_UNKNOWN, MALLOC_OTHER,
                            "counted by the kernel, but not found in the page tables"),
                 survey->pages.missed_bytes, 0);
}

/* Anyone may read the kernel's total. */
static bool count_unreadable(struct survey *survey)
{
    int64_t bytes = usage_read_memory(survey->subject->pid, true).bytes;
    survey_count(survey,
                 survey_key(survey, PART_UNKNOWN, MALLOC_OTHER,
                            "of processes whose mappings only root may read"),
                 bytes, 0);
    return bytes > 0;
}

enum attempt_result { ATTEMPT_ADDED, ATTEMPT_TORN, ATTEMPT_ENDED };

/* Pages that were given back during it would have no owner, and look unknown. */
static enum attempt_result attempt(struct survey *survey, struct look_subject *subject,
                                   bool is_last)
{
    struct look_context *context = survey->context;
    if (!pages_open(&survey->pages, subject->pid,
                    context->has_several ? &context->seen_pages : NULL, context->work))
        return (errno == EACCES || errno == EPERM) && count_unreadable(survey) ? ATTEMPT_ADDED
                                                                               : ATTEMPT_ENDED;
    if (subject->describe != NULL && !subject->describe(subject, subject->store, subject->process))
        return ATTEMPT_ENDED;
    survey_divide(survey);
    int64_t listed = (int64_t)page_runs_bytes(&survey->pages.resident, 0, UINT64_MAX);
    int64_t left = usage_read_memory(subject->pid, true).bytes;
    if (left == 0)
        return ATTEMPT_ENDED;
    if (!is_last && left < listed / 32 * 31 - COUNT_SLACK)
        return ATTEMPT_TORN;
    VEC_EACH (row, &survey->mappings.rows)
        sample_table_add_row(&survey->look->mappings, row);
    count_regions(survey);
    pages_add_to_seen(&survey->pages, &context->seen_pages);
    return ATTEMPT_ADDED;
}

bool look_add(struct memory_look *look, struct look_context *context, struct look_subject *subject)
{
    enum attempt_result result = ATTEMPT_TORN;
    for (int i = 1; result == ATTEMPT_TORN; i++) {
        struct survey survey = {look, context, .subject = subject};
        result = attempt(&survey, subject, i == ATTEMPTS);
        pages_close(&survey.pages);
        VEC_FREE(&survey.regions);
        sample_table_clear(&survey.mappings);
        VEC_FREE(&subject->blocks);
        VEC_FREE(&subject->mappings);
    }
    look->processes += result == ATTEMPT_ADDED;
    return result == ATTEMPT_ADDED;
}
