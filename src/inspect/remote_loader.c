#include "inspect/remote_loader.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"

enum { MOST_HEADERS = 64, MOST_TAGS = 500 };

static uint64_t auxiliary(pid_t pid, uint64_t type)
{
    struct buffer bytes = {0};
    Elf64_auxv_t entry = {0};
    proc_read_file(pid, "auxv", &bytes);
    for (size_t at = 0; at + sizeof entry <= bytes.size && entry.a_type != type; at += sizeof entry)
        memcpy(&entry, bytes.data + at, sizeof entry);
    buffer_free(&bytes);
    return entry.a_type == type ? entry.a_un.a_val : 0;
}

uint64_t remote_loader_list(pid_t pid)
{
    uint64_t headers = auxiliary(pid, AT_PHDR), bias = 0, dynamic = 0;
    Elf64_Phdr header;
    for (size_t i = 0; i < MOST_HEADERS && dynamic == 0 &&
                       proc_read_memory(pid, headers + i * sizeof header, &header, sizeof header);
         i++) {
        if (header.p_type == PT_PHDR)
            bias = headers - header.p_vaddr;
        else if (header.p_type == PT_DYNAMIC)
            dynamic = bias + header.p_vaddr;
    }
    Elf64_Dyn tag;
    for (size_t i = 0;
         i < MOST_TAGS && proc_read_memory(pid, dynamic + i * sizeof tag, &tag, sizeof tag) &&
         tag.d_tag != DT_NULL;
         i++)
        if (tag.d_tag == DT_DEBUG)
            return tag.d_un.d_ptr;
    return 0;
}

static uint64_t find_variable(Elf *elf, const char *name)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        if (gelf_getshdr(section, &header) == NULL || header.sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(symbols, i, &symbol) != NULL; i++) {
            bool is_variable = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT;
            const char *found =
                is_variable ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
            if (found != NULL && strcmp(found, name) == 0)
                return symbol.st_value;
        }
    }
    return 0;
}

uint64_t remote_loader_variable(pid_t pid, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    uint64_t entry = auxiliary(pid, AT_ENTRY);
    int fd = entry != 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    uint64_t address = gelf_getehdr(elf, &header) != NULL ? find_variable(elf, name) : 0;
    elf_end(elf);
    close(fd);
    return address != 0 ? address + entry - header.e_entry : 0;
}
