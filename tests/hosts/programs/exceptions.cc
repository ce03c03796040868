// Throws, rethrows and catches C++ exceptions in many threads, through frames
// whose destructors free memory and release a mutex.
#include "common.h"
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

static std::mutex mutex;

struct Frame {
    int &destroyed;
    std::vector<char> buffer = std::vector<char>(300);
    ~Frame()
    {
        destroyed++;
    }
};

NOINLINE static void descend(int depth, int &destroyed)
{
    Frame frame{destroyed};
    if (depth > 1) {
        descend(depth - 1, destroyed);
    } else if (depth == 1) {
        std::lock_guard<std::mutex> guard(mutex);
        throw std::runtime_error(std::string(100, 'x'));
    }
}

static void throw_and_catch()
{
    const int depth = 12;
    int destroyed = 0;
    size_t length = 0;
    try {
        try {
            descend(depth, destroyed);
        } catch (...) {
            std::rethrow_exception(std::current_exception());
        }
    } catch (const std::runtime_error &error) {
        length = strlen(error.what());
    }
    CHECK(length == 100 && destroyed == depth);
}

int main()
{
    crew throwers;
    crew_start(&throwers, 8, throw_and_catch);
    FOR_SECONDS (1.5)
        throw_and_catch();
    crew_stop(&throwers);
    return report_ok();
}
