#include "wire/program.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>

/* The linker's name for this object's own header. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool starts_with(const char *text, const char *prefix)
{
    while (*prefix != '\0' && *text == *prefix)
        text++, prefix++;
    return *prefix == '\0';
}

enum wire_program wire_program_kind(char *start, size_t size, const char **interpreter)
{
    start[size] = '\0';
    if (starts_with(start, "#!")) {
        char *end = start + 2 + strspn(start + 2, " \t");
        *interpreter = end;
        while (*end != '\0' && *end != ' ' && *end != '\t' && *end != '\n')
            end++;
        *end = '\0';
        return WIRE_PROGRAM_SCRIPT;
    }

    ElfW(Ehdr) header;
    if (size < sizeof header || !starts_with(start, ELFMAG))
        return WIRE_PROGRAM_USUAL;
    memcpy(&header, start, sizeof header);
    if (header.e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
        header.e_machine != own_header.e_machine)
        return WIRE_PROGRAM_FOREIGN;
    return WIRE_PROGRAM_USUAL;
}
