/* elf_file.h: an ELF file held so that later changes on disk cannot alter it unnoticed.
 *
 * A deleted or renamed file stays readable through its mapping. A file overwritten in place
 * does not, so small files outside the system's folders are copied instead.
 * Read any other inside a guard (guard.h). One thread for each file; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_ELF_ELF_FILE_H
#define SONDE_SYMBOLS_ELF_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>
#include <sys/stat.h>

enum { BUILD_ID_TEXT_SIZE = 129 };

struct elf_file {
    Elf *elf;
    char *image;
    size_t size;
    int fd; /* -1 when `image` is our own memory. */
    struct stat status;
    char build_id[BUILD_ID_TEXT_SIZE]; /* Lowercase hex, or "". */
};

/* Each returns NULL with errno set; ENOEXEC means that it is not ELF. */
struct elf_file *elf_file_open(const char *path);
/* The caller keeps `fd`. */
struct elf_file *elf_file_open_fd(int fd);
/* Takes `image`, which came from malloc, even on failure. */
struct elf_file *elf_file_adopt(char *image, size_t size);

/* Trades `file` for a copy in memory, or returns it as it is if it cannot be read. */
struct elf_file *elf_file_snapshot(struct elf_file *file);

/* Accepts NULL. */
void elf_file_close(struct elf_file *file);

/* False once the file was written to; it must not be read after that. Accepts NULL. */
bool elf_file_is_intact(const struct elf_file *file);

/* Whether it has the contents of an earlier file that had this status and build id. */
bool elf_file_is_same(const struct elf_file *file, const struct stat *status, const char *build_id);

/* Bytes of the heap that it holds. Accepts NULL. */
size_t elf_file_bytes(const struct elf_file *file);

/* Gives mapped pages back to the kernel. Accepts NULL. */
void elf_file_evict(const struct elf_file *file);

struct elf_section {
    Elf_Scn *handle;
    GElf_Shdr header;
    char name[32];              /* A copy, perhaps cut: the file may change while it is read. */
    const unsigned char *bytes; /* `header.sh_size` of them, inside the file. */
};

/* Steps through the sections that have contents, starting from a zeroed `section`. */
bool elf_next_section(const struct elf_file *file, struct elf_section *section);

/* Each finds the first section with contents that matches. */
bool elf_section_named(const struct elf_file *file, const char *name, struct elf_section *section);
bool elf_section_of_type(const struct elf_file *file, GElf_Word type, struct elf_section *section);

/* Whether it has a .symtab, which stripping removes. Accepts NULL. */
bool elf_has_symbol_table(const struct elf_file *file);

/* Steps through the segments of one type, starting from `*cursor` = 0. */
bool elf_next_segment(const struct elf_file *file, GElf_Word type, size_t *cursor,
                      GElf_Phdr *segment);

/* Writes a build id as hex; one that is too long becomes "". */
void elf_spell_build_id(const void *id, size_t size, char text[BUILD_ID_TEXT_SIZE]);

#endif
