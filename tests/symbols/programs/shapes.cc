// Functions of the shapes that are hard to name. The tests build it in many ways, and look up
// every address in it.
#include <cstdio>
#include <pthread.h>

struct Table {
    long entries[8];
    pthread_mutex_t lock;
};

Table table;
volatile long sink;

#define INLINED __attribute__((always_inline)) inline
#define APART __attribute__((noinline, used))

namespace geometry
{
pthread_mutex_t lone_lock = PTHREAD_MUTEX_INITIALIZER;

template <typename T> struct Box {
    static INLINED void fill(T value)
    {
        sink = static_cast<long>(value); // the innermost line
    }
};

template <int N> APART void apart()
{
    sink = N;
}

INLINED void middle(int value)
{
    Box<int>::fill(value); // the middle line
    sink = 2;
    Box<double>::fill(value + 0.5);
}

namespace
{
template <typename T> INLINED void hidden(T value)
{
    sink = static_cast<long>(value) * 3;
}
} // namespace

APART void outer(int value) // the start line
{
    middle(value); // the outer line
    hidden<unsigned long>(value);
    hidden<char>(static_cast<char>(value));
    sink = 4;
}
} // namespace geometry

extern "C" APART void exported()
{
    sink = 5;
}

static APART void local_after_export(int value)
{
    for (int i = 0; i < value; i++)
        sink = i;
    std::puts("done");
}

template <typename Action> INLINED void twice(const Action &action)
{
    action();
    action();
}

int main(int argc, char ** /*argv*/)
{
    auto closure = [](int value) __attribute__((noinline))
    {
        geometry::Box<short>::fill(static_cast<short>(value));
        sink = 6;
    };
    closure(argc);
    twice([] { sink = 7; });
    twice([] { sink = 8; });
    geometry::apart<1>();
    geometry::apart<2>();
    geometry::outer(argc);
    exported();
    local_after_export(argc);
}
