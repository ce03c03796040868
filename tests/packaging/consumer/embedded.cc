// Profiles one allocation of its own.   usage: embedded OUT.pb.gz
#include <cstdio>
#include <cstdlib>

#include <sonde.hpp>

static void *volatile block;

extern "C" __attribute__((noinline)) void keep()
{
    block = std::malloc(1000000);
}

int main(int argc, char **argv)
{
    std::FILE *out = argc == 2 ? std::fopen(argv[1], "w") : nullptr;
    if (out == nullptr)
        return 2;
    if (sonde_start("heap-rate=1") == 0) {
        keep();
        if (sonde_write_profile("heap", fileno(out)) == 0)
            return 0;
    }
    std::fprintf(stderr, "%s\n", sonde_last_error());
    return 1;
}
