// Keeps objects with virtual functions in a global map, and loses some.
#include <map>
#include <memory>
#include <vector>

#include "waiting.h"

namespace shop
{

struct Session {
    virtual ~Session() = default;
    std::vector<char> buffer = std::vector<char>(4000);
};

struct Order {
    virtual ~Order() = default;
    long lines[6] = {};
};

std::map<int, std::unique_ptr<Session>> sessions;

} // namespace shop

static NOINLINE void lose_orders()
{
    for (int i = 0; i < 30; i++)
        USE(new shop::Order);
}

int main()
{
    lose_orders();
    for (int i = 0; i < 2000; i++)
        shop::sessions[i] = std::make_unique<shop::Session>();
    wipe_stack();
    await_line();
}
