#include "agent/os/sandbox.h"

#include "agent/os/kernel.h"
#include "wire/filter.h"

_Static_assert((int)KERNEL_CALL_COUNT == (int)WIRE_CALL_COUNT, "they index one table");

bool sandbox_allows(const struct sock_fprog *filter, int call)
{
    return filter->len > BPF_MAXINSNS ||
           !wire_filter_may_refuse(filter, ARCH_AUDIT, (uint32_t)call, true);
}

/* A letter from 'a' for each four calls, with a bit for each. */
enum { CALLS_PER_LETTER = 4, LETTER_COUNT = KERNEL_CALL_COUNT / CALLS_PER_LETTER };
static char letters[LETTER_COUNT + 1];
static _Atomic bool has_letters;

static void write_letters(void)
{
    int any = 0;
    for (int i = 0; i < LETTER_COUNT; i++) {
        int bits = 0;
        for (int bit = 0; bit < CALLS_PER_LETTER; bit++)
            bits |= kernel_forbidden[i * CALLS_PER_LETTER + bit] << bit;
        letters[i] = (char)('a' + bits);
        any |= bits;
    }
    has_letters = any != 0;
}

const char *sandbox_text(void)
{
    return has_letters ? letters : NULL;
}

void sandbox_inherit(const char *text)
{
    for (int i = 0; i < LETTER_COUNT && text[i] >= 'a'; i++)
        for (int bit = 0; bit < CALLS_PER_LETTER; bit++)
            kernel_forbidden[i * CALLS_PER_LETTER + bit] |= (text[i] - 'a') >> bit & 1;
    write_letters();
}

void sandbox_forbid(const bool calls[WIRE_CALL_COUNT])
{
    for (int call = 0; call < KERNEL_CALL_COUNT; call++)
        if (calls[call])
            kernel_forbidden[call] = true;
    write_letters();
}

void sandbox_expect(const struct sock_fprog *filter)
{
    if (filter != NULL && filter->len > BPF_MAXINSNS)
        return; /* The kernel will refuse it. */
    for (uint32_t call = 0; call < KERNEL_CALL_COUNT; call++)
        kernel_forbidden[call] |= filter != NULL
                                      ? wire_filter_may_refuse(filter, ARCH_AUDIT, call, false)
                                      : call != SYS_rt_sigreturn;
    write_letters();
}
