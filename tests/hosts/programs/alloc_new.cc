// Uses plain, array, aligned and nothrow operator new, and expects a request that
// cannot be met to call the new_handler and then throw std::bad_alloc.
#include "common.h"
#include <initializer_list>
#include <memory>
#include <new>

struct alignas(256) Aligned {
    char bytes[700];
};

static volatile size_t too_big = PTRDIFF_MAX - 4096;
static int handler_calls;

static void give_up_on_third_call()
{
    churn_heap();
    if (++handler_calls == 3)
        std::set_new_handler(nullptr);
}

template <typename... Options> static void expect_bad_alloc(Options... options)
{
    handler_calls = 0;
    std::set_new_handler(give_up_on_third_call);
    try {
        keep(operator new(too_big, options...));
        CHECK(!"operator new returned");
    } catch (const std::bad_alloc &) {
        CHECK(handler_calls == 3);
    }
}

int main()
{
    FOR_SECONDS (1.1) {
        auto plain = std::make_unique<long>(5);
        auto array = std::make_unique<int[]>(5000);
        auto aligned = std::make_unique<Aligned>();
        auto aligned_array = std::make_unique<Aligned[]>(9);
        std::unique_ptr<Aligned> nothrow(new (std::nothrow) Aligned);
        keep(plain.get());
        keep(array.get());
        CHECK(*plain == 5 && array[4999] == 0);
        for (volatile uintptr_t address :
             {uintptr_t(aligned.get()), uintptr_t(aligned_array.get()), uintptr_t(nothrow.get())})
            CHECK(address != 0 && address % alignof(Aligned) == 0);

        expect_bad_alloc();
        expect_bad_alloc(std::align_val_t(256));
        CHECK(operator new(too_big, std::nothrow) == nullptr);
    }
    return report_ok();
}
