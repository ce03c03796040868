/* survey.h: one process in a look, from its regions to their rows. Private to this folder.
 * Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_MEMORY_SURVEY_H
#define SONDE_COLLECTOR_SOURCES_MEMORY_SURVEY_H

#include "collector/sources/memory/look.h"

struct survey {
    struct memory_look *look;
    struct look_context *context;
    const struct look_subject *subject;
    struct process_pages pages;
    region_list regions;
    bool has_python, has_pooled;  /* The second: see survey_is_pooled. */
    struct sample_table mappings; /* As the look's, which gets them if the survey is kept. */
};

/* The address of a sampled block. */
static inline uint64_t survey_address(const struct heap_block_copy *block)
{
    return block->key & ~WIRE_KEY_CUSTOM;
}

/* Whether it stands for objects in Python's pools. The agent moves the sampled one itself to the
 * heap of malloc, so its address says nothing of theirs. */
static inline bool survey_is_pooled(const struct survey *survey,
                                    const struct heap_block_copy *block)
{
    return survey->has_python && block->key & WIRE_KEY_CUSTOM && block->size <= 512;
}

/* The key of a row without a stack. `detail` may be NULL. */
struct sample_key survey_key(const struct survey *survey, enum memory_part part,
                             enum malloc_id allocator, const char *detail);

void survey_count(struct survey *survey, struct sample_key key, int64_t bytes, int64_t live_bytes);

/* divide.c: fills `regions`, which then cover every mapping, and `mappings`. */
void survey_divide(struct survey *survey);

/* heap_rows.c: counts all regions of PART_ALLOCATOR. */
void survey_count_heap(struct survey *survey);

#endif
