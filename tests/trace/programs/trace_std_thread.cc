// Threads that std::thread starts through its trampoline.
#include <chrono>
#include <thread>
#include <vector>

#include "asleep.h"

namespace app
{
__attribute__((noinline)) void parse(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        burn(10 * NS_PER_MS);
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}

struct Store {
    int rounds = 3;

    __attribute__((noinline)) void flush() const
    {
        for (int i = 0; i < rounds; i++)
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
};
} // namespace app

int main()
{
    app::Store store;
    std::vector<std::thread> threads;
    threads.emplace_back(app::parse, 3);
    threads.emplace_back(app::parse, 4);
    threads.emplace_back(&app::Store::flush, &store);
    threads.emplace_back([] {
        burn(20 * NS_PER_MS);
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    });
    for (std::thread &thread : threads)
        thread.join();
}
