/* object_write.h: changes words in a loaded object's tables, which are mostly read-only.
 * Signal-safe; one writer at a time. */
#ifndef SONDE_AGENT_OS_OBJECT_WRITE_H
#define SONDE_AGENT_OS_OBJECT_WRITE_H

#include <link.h>
#include <stdint.h>

/* Empty when zeroed. The pages that were written last stay writable until object_write_end. */
struct object_writer {
    uintptr_t start, end;
    int protection; /* To go back to, or PROT_NONE if it was not changed. */
};

/* Does nothing if the word no longer holds `old`, or the kernel refuses. */
void object_write(struct object_writer *writer, const struct link_map *object, const void *word,
                  uintptr_t old, uintptr_t value);

void object_write_end(struct object_writer *writer);

/* The object's program headers, or NULL if they are not in memory. */
const Elf64_Phdr *segments_of(const struct link_map *object, size_t *count);

#endif
