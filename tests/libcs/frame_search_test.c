/* The rules that are read from instructions, against the compiler's own for glibc. */
#include <link.h>
#include <string.h>

#include "unit.h"
#include "unwind/frame_search.h"

static struct span text;
static struct cfi_tables tables;

static int find_libc(struct dl_phdr_info *object, size_t size, void *name)
{
    (void)size;
    if (strstr(object->dlpi_name, name) == NULL)
        return 0;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        uintptr_t start = object->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD && at->p_flags & PF_X)
            text = (struct span){start, start + at->p_filesz};
        if (at->p_type == PT_GNU_EH_FRAME)
            tables = (struct cfi_tables){start, {0, INT64_MAX}, {0, INT64_MAX}, NULL};
    }
    return 1;
}

static bool read_text(void *source, uintptr_t address, uint8_t *out, size_t size)
{
    (void)source;
    return span_holds(text, address, size) && memcpy(out, (const void *)address, size);
}

static bool is_same_rule(struct cfi_rule a, struct cfi_rule b)
{
    return a.kind == b.kind && (a.kind == CFI_SAME || a.value == b.value);
}

/* Only frames that both find from the stack pointer can be compared. Most that differ are in the
 * cold parts that are split from functions, which have no prologue and never return. */
TEST(nearly_every_call_in_libc_gets_the_compilers_rules)
{
    static struct frame_search search = {.read_code = read_text};
    static struct cfi_frame truth;
    assert_true(dl_iterate_phdr(find_libc, "/libc.so."));
    long calls = 0, found = 0, wrong = 0;
    for (uintptr_t at = text.start; at + ARCH_CODE_AFTER < text.end;) {
        struct arch_instruction instruction = arch_decode((const uint8_t *)at, ARCH_CODE_AFTER);
        at += instruction.size;
        struct cfi_row row;
        if (instruction.flow != FLOW_CALL || !cfi_find(&tables, at - 1, &truth) ||
            truth.row.cfa.kind != CFI_IS_OFFSET || truth.row.cfa_register != ARCH_SP)
            continue;
        calls++;
        if (!frame_search(&search, at, true, &row))
            continue;
        found++;
        wrong += row.cfa_register == ARCH_SP &&
                 (!is_same_rule(row.cfa, truth.row.cfa) ||
                  !is_same_rule(row.rules[ARCH_PC], truth.row.rules[ARCH_PC]));
    }
    print_message("%ld calls, %ld found, %ld wrong\n", calls, found, wrong);
    assert_true(calls > 5000 && found > calls * 95 / 100 && wrong < found * 3 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nearly_every_call_in_libc_gets_the_compilers_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
