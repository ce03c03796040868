// Spends its time in the allocator and in locks, called from functions named use_*.
#include <condition_variable>
#include <cstdlib>
#include <ctime>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#define USER extern "C" __attribute__((noinline))

static std::mutex plain_lock;
static std::shared_mutex shared_lock;
static std::condition_variable changed;

static void keep(void *block)
{
    __asm__ volatile("" : : "r"(block) : "memory");
}

USER void use_malloc()
{
    void *blocks[256];
    size_t size = 0;
    for (void *&block : blocks) {
        block = malloc(size += 173);
        keep(block);
    }
    for (void *block : blocks)
        free(block);
}

USER void use_containers()
{
    std::vector<std::shared_ptr<long>> numbers;
    std::map<int, int> squares;
    for (int i = 0; i < 200; i++) {
        numbers.push_back(std::make_shared<long>(i));
        squares[i] = i * i;
    }
    keep(&numbers);
    keep(&squares);
}

USER void use_locks()
{
    for (int i = 0; i < 500; i++) {
        const std::lock_guard<std::mutex> exclusive(plain_lock);
        const std::shared_lock<std::shared_mutex> shared(shared_lock);
        changed.notify_all();
    }
}

static void work()
{
    while (clock() < CLOCKS_PER_SEC * 8 / 10) {
        use_malloc();
        use_containers();
        use_locks();
    }
}

int main()
{
    std::thread other(work);
    work();
    other.join();
}
