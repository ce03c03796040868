/* The other calls that can free or move a block from malloc: those of C23, of glibc, and of the
 * allocators that can replace it. If one calls free, that finds the block gone from the set. */
#include "agent/hooks/allocation.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/link_map.h"

#define FREE(name)                                                                                 \
    void wrap_##name(void *block, size_t second, size_t third)                                     \
    {                                                                                              \
        heap_release((uintptr_t)block);                                                            \
        REAL_AS(free_function, name)(block, second, third);                                        \
    }

EACH_OPTIONAL_FREE(FREE)

/* The new block counts, with the second word as its size, where realloc cannot have led here and
 * counted it already: the function is realloc by another name, or is jemalloc's. */
static bool counts_new_block(enum hook hook)
{
    enum { UNDECIDED, COUNTS, ONLY_RELEASES };
    static HOT_DATA _Atomic uint8_t roles[OPTIONAL_HOOK_COUNT];
    _Atomic uint8_t *role = &roles[hook - FIRST_OPTIONAL_HOOK];
    if (*role == UNDECIDED) {
        bool is_realloc = calls_reach_agent("realloc") &&
                          real_function_look_up(HOOK_realloc) == real_functions[hook];
        bool is_jemalloc = hook == HOOK_rallocx && calls_go_on_to("realloc", "libjemalloc");
        *role = is_realloc || is_jemalloc ? COUNTS : ONLY_RELEASES;
    }
    return *role == COUNTS;
}

static void *resize(enum hook hook, uintptr_t key, bool outlives_failure, const size_t words[6])
{
    size_t size = words[1];
    struct allocation call = counts_new_block(hook) ? allocation_begin(size) : allocation_mark();
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    resize_function *real = real_functions[hook];
    void *moved = real(words[0], words[1], words[2], words[3], words[4], words[5]);
    if (was_sampled && moved == NULL && outlives_failure)
        sampled_blocks_undo_free(key);
    return allocation_end(call, moved, size);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define RESIZE(name, block, outlives_failure)                                                      \
    void *wrap_##name(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f)                  \
    {                                                                                              \
        return resize(HOOK_##name, block, outlives_failure, (size_t[]){a, b, c, d, e, f});         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

EACH_OPTIONAL_RESIZE(RESIZE)

/* Allocators that wrap glibc's call these two, so a new block has been counted already. */
void wrap___libc_free(void *block)
{
    heap_release((uintptr_t)block);
    REAL(__libc_free)(block);
}

void *wrap___libc_realloc(void *block, size_t size)
{
    uintptr_t key = (uintptr_t)block;
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = REAL(__libc_realloc)(block, size);
    if (was_sampled && moved == NULL && size != 0)
        sampled_blocks_undo_free(key);
    return moved;
}

/* As in glibc, only a program that was linked before 2.26 finds this. */
SET_OLD_VERSION(cfree);

void wrap_old_cfree(void *block)
{
    free(block);
}
