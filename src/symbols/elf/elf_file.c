#include "symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "symbols/elf/guard.h"

void elf_spell_build_id(const void *id, size_t size, char text[BUILD_ID_TEXT_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = id;
    if (size * 2 >= BUILD_ID_TEXT_SIZE)
        size = 0;
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
    text[2 * size] = '\0';
}

static struct elf_file *parse(struct elf_file contents)
{
    struct elf_file *file = xmalloc(sizeof *file);
    *file = contents;
    elf_version(EV_CURRENT);
    unsigned faults = guard_enter();
    file->elf = elf_memory(file->image, file->size);
    GElf_Ehdr header;
    bool is_elf = elf_kind(file->elf) == ELF_K_ELF && gelf_getehdr(file->elf, &header) != NULL;
    const void *id;
    ssize_t size = is_elf ? dwelf_elf_gnu_build_id(file->elf, &id) : 0;
    if (size > 0)
        elf_spell_build_id(id, size, file->build_id);
    guard_leave();
    if (is_elf && guard_faults() == faults)
        return file;
    elf_file_close(file);
    errno = is_elf ? EIO : ENOEXEC;
    return NULL;
}

struct elf_file *elf_file_adopt(char *image, size_t size)
{
    return parse((struct elf_file){.image = image, .size = size, .fd = -1});
}

struct elf_file *elf_file_open_fd(int fd)
{
    struct elf_file file = {0};
    if (fstat(fd, &file.status) != 0)
        return NULL;
    if (!S_ISREG(file.status.st_mode) || file.status.st_size < EI_NIDENT) {
        errno = ENOEXEC;
        return NULL;
    }
    file.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (file.fd < 0)
        return NULL;
    file.size = file.status.st_size;
    /* Writable and private: libelf may adjust headers in place. */
    file.image = mmap(NULL, file.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (file.image == MAP_FAILED) {
        close(file.fd);
        return NULL;
    }
    return parse(file);
}

struct elf_file *elf_file_open(const char *path)
{
    /* Paths come from other people's profiles, and opening a device or a pipe has effects. */
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    if (!S_ISREG(status.st_mode)) {
        errno = ENOEXEC;
        return NULL;
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    struct elf_file *file = elf_file_open_fd(fd);
    int cause = errno;
    close(fd);
    errno = cause;
    return file;
}

struct elf_file *elf_file_snapshot(struct elf_file *file)
{
    char *image = xmalloc(file->size);
    if (pread(file->fd, image, file->size, 0) != (ssize_t)file->size || !elf_file_is_intact(file)) {
        free(image);
        return file;
    }
    struct elf_file *copy = elf_file_adopt(image, file->size);
    if (copy == NULL)
        return file;
    copy->status = file->status;
    elf_file_close(file);
    return copy;
}

void elf_file_close(struct elf_file *file)
{
    if (file == NULL)
        return;
    elf_end(file->elf);
    if (file->fd < 0) {
        free(file->image);
    } else {
        munmap(file->image, file->size);
        close(file->fd);
    }
    free(file);
}

static bool is_unchanged(const struct stat *now, const struct stat *before)
{
    return now->st_dev == before->st_dev && now->st_ino == before->st_ino &&
           now->st_size == before->st_size && now->st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

bool elf_file_is_intact(const struct elf_file *file)
{
    struct stat now;
    return file == NULL || file->fd < 0 ||
           (fstat(file->fd, &now) == 0 && is_unchanged(&now, &file->status));
}

bool elf_file_is_same(const struct elf_file *file, const struct stat *status, const char *build_id)
{
    return file->status.st_size == status->st_size && strcmp(file->build_id, build_id) == 0 &&
           (build_id[0] != '\0' || is_unchanged(&file->status, status));
}

size_t elf_file_bytes(const struct elf_file *file)
{
    return file != NULL && file->fd < 0 ? file->size : 0;
}

void elf_file_evict(const struct elf_file *file)
{
    if (file != NULL && file->fd >= 0)
        madvise(file->image, file->size, MADV_DONTNEED);
}

bool elf_next_section(const struct elf_file *file, struct elf_section *section)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return false;
    while ((section->handle = elf_nextscn(file->elf, section->handle)) != NULL) {
        const GElf_Shdr *header = gelf_getshdr(section->handle, &section->header);
        if (header == NULL || header->sh_type == SHT_NOBITS || header->sh_size == 0 ||
            header->sh_offset > file->size || header->sh_size > file->size - header->sh_offset)
            continue;
        const char *name = elf_strptr(file->elf, names, header->sh_name);
        size_t length = name ? strnlen(name, sizeof section->name - 1) : 0;
        memcpy(section->name, name ? name : "", length);
        section->name[length] = '\0';
        section->bytes = (const unsigned char *)file->image + header->sh_offset;
        return true;
    }
    return false;
}

bool elf_section_named(const struct elf_file *file, const char *name, struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_next_section(file, section);) {
        if (strcmp(section->name, name) == 0)
            return true;
    }
    return false;
}

bool elf_section_of_type(const struct elf_file *file, GElf_Word type, struct elf_section *section)
{
    for (*section = (struct elf_section){0}; elf_next_section(file, section);) {
        if (section->header.sh_type == type)
            return true;
    }
    return false;
}

bool elf_next_segment(const struct elf_file *file, GElf_Word type, size_t *cursor,
                      GElf_Phdr *segment)
{
    while (gelf_getphdr(file->elf, (int)(*cursor)++, segment) != NULL) {
        if (segment->p_type == type)
            return true;
    }
    return false;
}

bool elf_has_symbol_table(const struct elf_file *file)
{
    struct elf_section section;
    return file != NULL && elf_section_of_type(file, SHT_SYMTAB, &section);
}
