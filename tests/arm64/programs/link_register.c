/* Computes under the frames that only arm64 has. */
#include <alloca.h>

#include "agent/programs/clocks.h"

/* Each counts down from `loops`. */
void leaf_with_rules(long loops);
void leaf_without_rules(long loops);
void frame_without_rules(long loops);
void returns_by_other_register(long loops);

#define FUNCTION(name, body)                                                                       \
    ".type " #name ", %function\n" #name ":\n" body "\n.size " #name ", . - " #name "\n"

#if defined(__aarch64__)
/* clang-format off */
__asm__(".pushsection .text\n"
        FUNCTION(leaf_with_rules, ".cfi_startproc; 1: subs x0, x0, 1; b.ne 1b; ret; .cfi_endproc")
        FUNCTION(leaf_without_rules, "1: subs x0, x0, 1; b.ne 1b; ret")
        /* Its own loop comes after a call, when the link register points into itself. */
        FUNCTION(frame_without_rules,
                 "stp x29, x30, [sp, -64]!; mov x29, sp; str x0, [sp, 16]; bl leaf_with_rules\n"
                 "ldr x0, [sp, 16]; 1: subs x0, x0, 1; b.ne 1b; ldp x29, x30, [sp], 64; ret")
        /* As glibc's rawmemchr does. */
        FUNCTION(returns_by_other_register,
                 ".cfi_startproc; .cfi_return_column x15; mov x15, x30; bl leaf_with_rules\n"
                 "ret x15; .cfi_endproc")
        ".popsection\n");
/* clang-format on */
#endif

#define UNDER(name, function, size)                                                                \
    static NAMED void name(void)                                                                   \
    {                                                                                              \
        char room[size];                                                                           \
        keep(room);                                                                                \
        FOR_CPU (MILLISECONDS(120))                                                                \
            function(1000000);                                                                     \
    }

UNDER(in_leaf_without_rules, leaf_without_rules, 100)
UNDER(in_frame_without_rules, frame_without_rules, 1000)
UNDER(in_other_register, returns_by_other_register, 10)
UNDER(in_huge_frame, leaf_with_rules, 200000)

/* It lies between the thread's descriptor and the top of its stack. */
static __thread char storage[100000];

static NAMED void *at_the_end_of_the_stack(void *lowest)
{
    keep(storage);
    keep(alloca((size_t)((char *)__builtin_frame_address(0) - (char *)lowest) - 1500));
    keep(malloc(1));
    return NULL;
}

static void *find_the_end(void *unused)
{
    pthread_attr_t attributes;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &unused, &size) == 0);
    return at_the_end_of_the_stack(unused);
}

static NAMED void frames(void)
{
    in_leaf_without_rules();
    in_frame_without_rules();
    in_other_register();
    in_huge_frame();
    join_thread(start_thread(find_the_end, NULL));
}

/* A signature may be zero by chance, but not at every depth. */
static NAMED bool is_signed(int levels)
{
    void *const *record = __builtin_frame_address(0);
    return record[1] != __builtin_return_address(0) || (levels > 0 && is_signed(levels - 1));
}

int main(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "signed") == 0)
        CHECK(is_signed(20));
    else
        frames();
    return report_ok();
}
