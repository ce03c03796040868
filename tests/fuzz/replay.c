/* Gives a fuzz target each file of a folder, without libFuzzer.   usage: NAME_fuzz FOLDER */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "fuzz/fuzz.h"

static bool replay(const char *path, struct error *err)
{
    struct buffer input = {0};
    bool ok = file_read(path, 64 << 20, &input, err);
    if (ok) {
        /* No spare room after the input, so that a sanitizer sees a read past its end. */
        uint8_t *exact = memcpy(xmalloc(input.size), buffer_text(&input), input.size);
        fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(exact, input.size);
        free(exact);
    }
    buffer_free(&input);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
        return 2;
    }
    struct error err;
    char *pattern = xasprintf("%s/*", argv[1]);
    glob_t found = {0};
    bool ok = glob(pattern, 0, NULL, &found) == 0 || error_set(&err, "no seeds in %s", argv[1]);
    for (size_t i = 0; ok && i < found.gl_pathc; i++)
        ok = replay(found.gl_pathv[i], &err);
    if (!ok)
        say("%s", err.message);
    globfree(&found);
    free(pattern);
    return ok ? 0 : 1;
}
