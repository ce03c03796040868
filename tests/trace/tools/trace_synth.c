/* trace_synth OUT EVENTS THREADS SEED: writes a seeded random trace of a pipeline. */
#include <stdio.h>

#include "base/file.h"
#include "trace/synthetic.h"

int main(int argc, char **argv)
{
    if (argc != 5 || strtoul(argv[3], NULL, 10) == 0) {
        fputs("usage: trace_synth OUT EVENTS THREADS SEED\n", stderr);
        return 2;
    }
    struct synthetic options = {.events = strtoull(argv[2], NULL, 10),
                                .threads = strtoul(argv[3], NULL, 10),
                                .seed = strtoull(argv[4], NULL, 10)};
    struct script script = {0};
    struct error err;
    free(synthetic_write(options, &script));
    bool written = file_replace(argv[1], script.file.data, script.file.size, &err);
    if (!written)
        say("%s", err.message);
    buffer_free(&script.file);
    return !written;
}
