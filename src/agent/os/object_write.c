/* Signal-safe. */
#include "agent/os/object_write.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/mman.h>

#include "agent/os/kernel.h"
#include "agent/os/libc.h"
#include "agent/os/text.h"

const Elf64_Phdr *segments_of(const struct link_map *object, size_t *count)
{
    if (object == libc_loader()->r_map)
        return libc_program_headers(count);
    struct dl_find_object found;
    /* An object with holes is found one segment at a time. */
    bool starts_at_bias =
        libc_find_object((void *)object->l_addr, &found) == 0 && found.dlfo_link_map == object;
    const Elf64_Ehdr *header =
        starts_at_bias || libc_find_object(object->l_ld, &found) == 0 ? found.dlfo_map_start : NULL;
    if (header == NULL || text_after((const char *)header, ELFMAG) == NULL ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > ARCH_SMALLEST_PAGE)
        return NULL;
    *count = header->e_phnum;
    return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -arch_page_size();
}

/* Pages around `address` with one protection, as the loader left them; empty if it is not known.
 * They are changed together, so that the kernel splits no mapping. */
static struct object_writer pages_around(const struct link_map *object, uintptr_t address)
{
    size_t count = 0;
    const Elf64_Phdr *segment = segments_of(object, &count);
    struct object_writer pages = {0};
    for (; count > 0; count--, segment++) {
        uintptr_t start = object->l_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end))
            return (struct object_writer){page_of(start), page_of(end), PROT_READ};
        if (segment->p_type != PT_LOAD || address < start || address >= end)
            continue;
        pages = (struct object_writer){page_of(start), page_of(end + arch_page_size() - 1),
                                       PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0)};
        if (segment->p_flags & PF_W)
            pages = (struct object_writer){page_of(address), page_of(address) + arch_page_size(),
                                           PROT_NONE};
    }
    return pages;
}

/* The host may have changed the protection. This has the kernel add zero to the word. */
static bool is_writable(const void *word)
{
    return KERNEL(futex, &(uint32_t){0}, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

void object_write(struct object_writer *writer, const struct link_map *object, const void *word,
                  uintptr_t old, uintptr_t value)
{
    if ((uintptr_t)word < writer->start || (uintptr_t)word >= writer->end) {
        object_write_end(writer);
        struct object_writer pages = pages_around(object, (uintptr_t)word);
        uintptr_t page = page_of((uintptr_t)word);
        /* Code stays executable: that might not be given back. */
        if (is_writable(word))
            *writer = (struct object_writer){page, page + arch_page_size(), PROT_NONE};
        else if (pages.protection != PROT_NONE &&
                 KERNEL(mprotect, pages.start, pages.end - pages.start,
                        pages.protection | PROT_WRITE) == 0)
            *writer = pages;
        else
            return;
    }
    __atomic_compare_exchange_n((uintptr_t *)word, &old, value, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_RELAXED);
}

void object_write_end(struct object_writer *writer)
{
    if (writer->protection != PROT_NONE)
        KERNEL(mprotect, writer->start, writer->end - writer->start, writer->protection);
    *writer = (struct object_writer){0};
}
