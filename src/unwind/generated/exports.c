/* Signal-safe. */
#include "unwind/generated/exports.h"

#include <link.h>

enum { MOST_OBJECTS = 2000 };

static bool read_bytes(void *walk, uintptr_t address, void *out, size_t size)
{
    return reader_bytes(walk, address, out, size);
}

bool exports_next(struct generated_walk *walk, struct exports *object)
{
    uintptr_t link = object->entry == 0 ? walk->loader + offsetof(struct r_debug, r_map)
                                        : object->entry + offsetof(struct link_map, l_next);
    *object = (struct exports){reader_word(walk, link), .count = object->count + 1};
    if (object->entry == 0 || object->count > MOST_OBJECTS)
        return false;
    object->table = (struct export_table){
        read_bytes, walk,
        .bias = reader_word(walk, object->entry + offsetof(struct link_map, l_addr))};
    uintptr_t dynamic = reader_word(walk, object->entry + offsetof(struct link_map, l_ld));
    export_table_open(&object->table, dynamic, (struct span){0, UINTPTR_MAX});
    return true;
}

uintptr_t exports_find(const struct exports *object, const char *prefix, const char *name)
{
    char whole[EXPORT_NAME_SIZE];
    size_t length = 0;
    for (const char *at = prefix; *at != '\0'; at++)
        whole[length++] = *at;
    for (const char *at = name; *at != '\0' && *at != ' ' && length < sizeof whole - 1; at++)
        whole[length++] = *at;
    whole[length] = '\0';
    return export_table_find(&object->table, whole).start;
}
