/* Manages its own address space: reserves a terabyte, commits and moves pieces inside
 * it, unmaps it in parts, and relies on the error codes of requests that must fail. */
#include "common.h"

static void step(void)
{
    const size_t reserve = (size_t)1 << 40, piece = 1 << 16;
    const int writable = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    char *base = map_anonymous(reserve, PROT_NONE);

    CHECK(mmap(base, piece, writable, anonymous | MAP_FIXED, -1, 0) == base);
    strcpy(base, "fixed");
    char *target = base + 8 * piece;
    char *loose = strcpy(map_anonymous(piece, writable), "moved");
    CHECK(mremap(loose, piece, 2 * piece, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);

    CHECK(mmap(base, piece, writable, anonymous | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED &&
          errno == EEXIST);
    CHECK(mmap(NULL, 0, writable, anonymous, -1, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(mmap(NULL, piece, writable, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);
    CHECK(munmap(base + 1, piece) == -1 && errno == EINVAL);
    CHECK(strcmp(base, "fixed") == 0 && strcmp(target, "moved") == 0);

    CHECK(munmap(base + piece, piece) == 0);
    CHECK(munmap(base, piece) == 0);
    CHECK(munmap(base + 2 * piece, reserve - 2 * piece) == 0);
}

int main(void)
{
    struct crew workers;
    crew_start(&workers, 2, step);
    FOR_SECONDS (1.1)
        step();
    crew_stop(&workers);
    return report_ok();
}
