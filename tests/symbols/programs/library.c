/* A library that the tests load, built twice with different NAMEs. */
#define JOIN(a, b) a##b
#define LOCAL(name) JOIN(name, _local)

static volatile unsigned calls;

__attribute__((noinline)) static void LOCAL(NAME)(void)
{
    for (int i = 0; i < 100000; i++)
        calls++;
}

void NAME(void (**local)(void));

void NAME(void (**local)(void))
{
    *local = LOCAL(NAME);
}
