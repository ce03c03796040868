/* The other calls that can free or move a block from malloc: those of C23, of glibc, and of the
 * allocators that can replace it. If one calls free, that finds the block gone from the set. */
#include <stdlib.h>

#include "agent/hooks/allocation.h"
#include "agent/hooks/optional.h"

/* In registers, the words that a function does not take do no harm. */
typedef void free_function(void *block, size_t b, size_t c);
typedef void *resize_function(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f);

/* clang-format off */
#define EACH_FREE(X)                                                                               \
    X(free_sized) X(free_aligned_sized) X(cfree) X(__libc_cfree) X(dallocx) X(sdallocx)            \
    X(tc_free) X(tc_cfree) X(tc_free_sized) X(tc_free_aligned_sized)                               \
    X(tc_delete) X(tc_delete_sized) X(tc_delete_nothrow) X(tc_delete_aligned)                      \
    X(tc_delete_sized_aligned) X(tc_delete_aligned_nothrow)                                        \
    X(tc_deletearray) X(tc_deletearray_sized) X(tc_deletearray_nothrow) X(tc_deletearray_aligned)  \
    X(tc_deletearray_sized_aligned) X(tc_deletearray_aligned_nothrow)                              \
    X(mi_free) X(mi_cfree) X(mi_free_size) X(mi_free_aligned) X(mi_free_size_aligned)              \
    X(scalable_free) X(scalable_aligned_free)

/* The block, and whether it is still the caller's after a NULL. */
#define EACH_RESIZE(X)                                                                             \
    X(rallocx, a, true) X(tc_realloc, a, b != 0) X(scalable_realloc, a, b != 0)                    \
    X(scalable_aligned_realloc, a, b != 0) X(reallocf, a, false) X(mi_reallocf, a, false)          \
    X(mi_realloc, a, true) X(mi_reallocn, a, true) X(mi_reallocarray, a, true)                     \
    X(mi_realloc_aligned, a, true) X(mi_realloc_aligned_at, a, true)                               \
    X(mi_rezalloc, a, true) X(mi_rezalloc_aligned, a, true) X(mi_rezalloc_aligned_at, a, true)     \
    X(mi_recalloc, a, true) X(mi_recalloc_aligned, a, true) X(mi_recalloc_aligned_at, a, true)     \
    X(mi_aligned_recalloc, a, true) X(mi_aligned_offset_recalloc, a, true)                         \
    X(mi_new_realloc, a, true) X(mi_new_reallocn, a, true)                                         \
    X(mi_heap_realloc, b, true) X(mi_heap_reallocn, b, true) X(mi_heap_reallocf, b, false)         \
    X(mi_heap_realloc_aligned, b, true) X(mi_heap_rezalloc, b, true) X(mi_heap_recalloc, b, true)
/* clang-format on */

#define FREE(name)                                                                                 \
    static free_function *next_##name;                                                             \
    static void wrapped_##name(void *block, size_t b, size_t c)                                    \
    {                                                                                              \
        heap_release((uintptr_t)block);                                                            \
        next_##name(block, b, c);                                                                  \
    }

struct resizer {
    resize_function *next;
    const char *name;
    _Atomic enum { UNDECIDED, COUNTS, ONLY_RELEASES } role;
};

/* The new block counts, with the second word as its size, where realloc cannot have led here and
 * counted it already: the function is realloc by another name, or is jemalloc's. */
static bool counts_new_block(struct resizer *resizer)
{
    if (resizer->role == UNDECIDED)
        resizer->role = calls_reach_agent("realloc") &&
                                (real_function_find("realloc") == (void *)resizer->next ||
                                 (strcmp(resizer->name, "rallocx") == 0 &&
                                  real_function_is_from("realloc", "libjemalloc")))
                            ? COUNTS
                            : ONLY_RELEASES;
    return resizer->role == COUNTS;
}

static void *resize(struct resizer *resizer, uintptr_t key, bool outlives_failure,
                    const size_t words[6])
{
    size_t size = words[1];
    int64_t rate = !counts_new_block(resizer) || heap_passes(size) ? 0 : allocation_decide(size);
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = resizer->next(words[0], words[1], words[2], words[3], words[4], words[5]);
    if (was_sampled && moved == NULL && outlives_failure)
        sampled_blocks_undo_free(key);
    heap_record((uintptr_t)moved, size, rate);
    return moved;
}

#define RESIZE(id, block, outlives_failure)                                                        \
    static struct resizer resizer_##id = {.name = #id};                                            \
    static void *wrapped_##id(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f)          \
    {                                                                                              \
        return resize(&resizer_##id, block, outlives_failure, (size_t[]){a, b, c, d, e, f});       \
    }

EACH_FREE(FREE)
EACH_RESIZE(RESIZE)

#define FREE_ROW(name) {#name, (void *)wrapped_##name, (void *)&next_##name},
#define RESIZE_ROW(id, ...) {#id, (void *)wrapped_##id, (void *)&resizer_##id.next},

const struct redirect optional_frees[] = {EACH_FREE(FREE_ROW) EACH_RESIZE(RESIZE_ROW){0}};

/* Every glibc has the rest, so they are exported. Allocators that wrap glibc's call these two, so
 * a new block has been counted already. */
EXPORT void __libc_free(void *block);
EXPORT void *__libc_realloc(void *block, size_t size);

void __libc_free(void *block)
{
    heap_release((uintptr_t)block);
    REAL(__libc_free)(block);
}

void *__libc_realloc(void *block, size_t size)
{
    uintptr_t key = (uintptr_t)block;
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = REAL(__libc_realloc)(block, size);
    if (was_sampled && moved == NULL && size != 0)
        sampled_blocks_undo_free(key);
    return moved;
}

/* As in glibc, only a program that was linked before 2.26 finds this. */
EXPORT void old_cfree(void *block);
__asm__(".symver old_cfree, cfree@GLIBC_2.2.5, remove");

void old_cfree(void *block)
{
    free(block);
}
