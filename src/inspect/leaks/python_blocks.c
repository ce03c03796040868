/* CPython's objects, so that a path of owners can pass through them and start at a module's global.
 *
 * Its small blocks lie in pools, which are known by their headers. It frees its objects itself, so
 * none is called lost.
 */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "inspect/leaks/search.h"

enum { WORD = sizeof(uint64_t), ALIGNMENT = 16, LARGEST_SMALL = 512, LONGEST_NAME = 96 };

/* Words of an object, and how far it may lie into its block. */
enum { TYPE = 1, TYPE_NAME = 3, MODULE_DICT = 2, DICT_KEYS = 4, STRING_LENGTH = 2 };
enum { COLLECTOR_LINKS = 16, LARGEST_PREFIX = 32, MOST_TYPES = 1 << 20 };

struct pool_header {
    uint64_t used_count, first_free, next, previous;
    uint32_t arena, size_class, next_offset, last_offset;
};

/* Returns its size, or 0. A pool whose count and free list disagree is left to count as a root. */
static uint64_t add_pool(struct leak_search *search, const struct pool_header *pool, uint64_t start,
                         live_blocks *found)
{
    enum { OLD_POOL = 4 << 10, POOL = 16 << 10 };
    uint64_t size = ((uint64_t)pool->size_class + 1) * ALIGNMENT, bytes = pool->last_offset + size;
    if (size > LARGEST_SMALL || (bytes != POOL && bytes != OLD_POOL) || start % bytes != 0 ||
        pool->next_offset <= sizeof *pool || pool->next_offset > bytes ||
        (pool->next_offset - sizeof *pool) % size != 0)
        return 0;
    bool is_free[POOL / ALIGNMENT] = {0};
    uint64_t first = start + sizeof *pool, count = (pool->next_offset - sizeof *pool) / size;
    uint64_t used = count;
    for (uint64_t at = pool->first_free; at != 0;
         at = snapshot_word(search->snapshot, at), used--) {
        uint64_t index = (at - first) / size;
        if (index >= count || (at - first) % size != 0 || is_free[index])
            return 0;
        is_free[index] = true;
    }
    if (used != (uint32_t)pool->used_count)
        return 0;
    for (uint64_t i = 0; i < count; i++)
        if (!is_free[i])
            block_list_push(&search->blocks, found, BLOCK_OF_PYTHON, first + i * size, size);
    return bytes;
}

static void add_pools(struct leak_search *search)
{
    live_blocks found = {0};
    span_list covered = {0};
    uint64_t next = 0;
    UNCOVERED_EACH(part, &search->blocks, search->snapshot, ALL_ADDRESSES)
    {
        for (uint64_t at = roundup(MAX(part.start, next), ARCH_SMALLEST_PAGE);
             at + ARCH_SMALLEST_PAGE <= part.end; at = MAX(at + ARCH_SMALLEST_PAGE, next)) {
            const void *header = &part.words[(at - part.start) / WORD];
            uint64_t size = add_pool(search, header, at, &found);
            if (size > 0)
                VEC_PUSH(&covered, {at, next = at + size});
        }
    }
    VEC_EACH (block, &found)
        block->is_exempt = true;
    search->python.is_present = found.count > 0;
    block_list_merge(&search->blocks, &found, &covered);
}

static uint64_t word_of(const struct leak_search *search, uint64_t object, size_t index)
{
    return snapshot_word(search->snapshot, object + index * WORD);
}

/* The name of a built-in type is a constant, which no snapshot has. */
static bool read_name(const struct leak_search *search, uint64_t address, char name[LONGEST_NAME])
{
    uint64_t words[LONGEST_NAME / WORD + 1] = {0};
    uint64_t start = address & -(uint64_t)WORD;
    if (snapshot_view(search->snapshot, start, WORD) != NULL)
        snapshot_read(search->snapshot, start, words, sizeof words);
    else if (search->snapshot->tid != 0 && leak_find_module(search->question, start) != NULL)
        proc_read_memory(search->snapshot->tid, start, words, sizeof words);
    memcpy(name, (const char *)words + address % WORD, LONGEST_NAME);
    size_t length = 0;
    while (length < LONGEST_NAME &&
           (isgraph((unsigned char)name[length]) || !isascii(name[length])))
        length++;
    return length > 0 && length < LONGEST_NAME && name[length] == '\0';
}

/* The type of a type, or of that, is the one named "type", which is its own. */
static uint32_t find_type(struct leak_search *search, uint64_t address)
{
    const struct map_entry *known = map_find(&search->python.types, address);
    if (known != NULL)
        return (uint32_t)known->value - 1;
    uint64_t meta = word_of(search, address, TYPE), root = word_of(search, meta, TYPE);
    if (root == 0 || word_of(search, root, TYPE) != root ||
        search->python.types.count == MOST_TYPES)
        return OWNER_NONE;
    enum { TYPE_FLAGS = 21, IS_TYPE_SUBCLASS = 31 };
    char name[LONGEST_NAME];
    uint32_t type = OWNER_NONE;
    if (!(word_of(search, meta, TYPE_FLAGS) >> IS_TYPE_SUBCLASS & 1))
        return OWNER_NONE;
    if (read_name(search, word_of(search, root, TYPE_NAME), name) && strcmp(name, "type") == 0 &&
        read_name(search, word_of(search, address, TYPE_NAME), name))
        type = owners_type(search->owners, OWNER_CLASS, name, "", 0);
    map_insert(&search->python.types, address)->value = (uint32_t)(type + 1);
    return type;
}

/* Returns its address, or 0. A count of references is no address of anything. */
static uint64_t find_object(struct leak_search *search, const struct live_block *block,
                            uint32_t *type)
{
    for (uint64_t offset = 0; offset <= LARGEST_PREFIX && offset + ALIGNMENT <= block->size;
         offset += ALIGNMENT) {
        const uint64_t *words = snapshot_view(search->snapshot, block->start + offset, ALIGNMENT);
        if (words != NULL && words[0] != 0 && words[TYPE] >= ARCH_SMALLEST_PAGE &&
            (*type = find_type(search, words[TYPE])) != OWNER_NONE &&
            snapshot_view(search->snapshot, words[0], WORD) == NULL)
            return block->start + offset;
    }
    *type = OWNER_NONE;
    return 0;
}

uint32_t python_blocks_type(struct leak_search *search, const struct live_block *block)
{
    uint32_t type;
    find_object(search, block, &type);
    return type;
}

static bool has_type(struct leak_search *search, uint64_t object, const char *name)
{
    uint32_t type = find_type(search, word_of(search, object, TYPE));
    return type != OWNER_NONE && strcmp(search->owners->types.items[type].name, name) == 0;
}

/* The header of a string has lost a word in Python 3.12. */
static bool read_string(struct leak_search *search, uint64_t object, char text[LONGEST_NAME])
{
    uint64_t header = word_of(search, object, 5) == 0 ? 48 : 40;
    return has_type(search, object, "str") && read_name(search, object + header, text) &&
           strlen(text) == word_of(search, object, STRING_LENGTH);
}

/* In the table of a dict, each key is followed by its value. */
static void add_globals(struct leak_search *search, uint64_t module, struct map *tables)
{
    uint64_t table = word_of(search, word_of(search, module, MODULE_DICT), DICT_KEYS);
    const struct live_block *block = block_list_find(&search->blocks, table);
    const uint64_t *words =
        block != NULL ? snapshot_view(search->snapshot, block->start, block->size) : NULL;
    if (words == NULL || map_insert(tables, block->start)->value++ > 0)
        return;
    char module_name[LONGEST_NAME] = "", name[LONGEST_NAME];
    for (size_t i = 0; i + 1 < block->size / WORD; i++) {
        if (!read_string(search, words[i], name))
            continue;
        uint64_t value = words[++i];
        if (*module_name == '\0') {
            if (strcmp(name, "__name__") != 0 || !read_string(search, value, module_name))
                return;
        } else if (strncmp(name, "__", 2) != 0 && !has_type(search, value, "module")) {
            char *whole = xasprintf("%s.%s", module_name, name);
            VEC_PUSH(&search->python_globals,
                     {.value = value,
                      .owner = owners_root(search->owners, OWNER_GLOBAL, whole, "[python]")});
            free(whole);
        }
    }
}

/* The collector links all containers into lists, which would make each the owner of the next. */
void python_blocks_add(struct leak_search *search)
{
    add_pools(search);
    if (!search->python.is_present)
        return;
    VEC(uint64_t) links = {0};
    struct map tables = {0};
    VEC_EACH (block, &search->blocks.all) {
        uint32_t type;
        uint64_t object = find_object(search, block, &type), header = object - COLLECTOR_LINKS;
        if (object < (uint64_t)block->start + COLLECTOR_LINKS)
            continue;
        if ((word_of(search, word_of(search, header, 0), 1) & -(uint64_t)WORD) == header) {
            VEC_PUSH(&links, header);
            block->is_exempt = true;
        }
        if (has_type(search, object, "module"))
            add_globals(search, object, &tables);
    }
    VEC_EACH (header, &links)
        snapshot_erase(search->snapshot, (struct span){*header, *header + COLLECTOR_LINKS});
    VEC_FREE(&links);
    map_free(&tables);
}
