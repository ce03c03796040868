// A module for late_cxx.c. Returns how many times an impossible request threw.
#include "common.h"
#include <memory>
#include <new>
#include <vector>

struct alignas(512) Aligned {
    char bytes[600];
};

static volatile size_t too_big = PTRDIFF_MAX - 4096;

extern "C" int plugin_run()
{
    std::vector<int> numbers(5000);
    auto aligned = std::make_unique<Aligned>();
    volatile auto address = uintptr_t(aligned.get());
    CHECK(address % alignof(Aligned) == 0 && operator new(too_big, std::nothrow) == nullptr);
    try {
        keep(operator new(too_big));
    } catch (const std::bad_alloc &) {
        return 1;
    }
    return 0;
}
