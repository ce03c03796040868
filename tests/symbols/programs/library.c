/* A library that the tests load, built twice with different NAMEs. */
#define JOIN(a, b) a##b
#define LOCAL(name) JOIN(name, _local)

static volatile int calls;

__attribute__((noinline)) static void LOCAL(NAME)(void)
{
    calls++;
}

void NAME(void (**local)(void));

void NAME(void (**local)(void))
{
    *local = LOCAL(NAME);
}
