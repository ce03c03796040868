/* Uses memory as each argument says, such as "blocks 1000", and prints "done blocks 1000" after
 * it. The variable CGROUP names the folder of its cgroup. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recording/programs/apart.h"

__attribute__((weak)) void sonde_log(const char *text); /* There when the agent is preloaded. */

enum { BLOCK = 128 << 10 };

struct link {
    struct link *next;
    char rest[32];
};

static void *volatile kept;
static struct link *chain;

static long read_number(const char *name, const char *key)
{
    char line[256];
    snprintf(line, sizeof line, "%s/%s", getenv("CGROUP"), name);
    FILE *file = fopen(line, "r");
    if (file == NULL)
        abort();
    while (fgets(line, sizeof line, file) != NULL && strncmp(line, key, strlen(key)) != 0)
        continue;
    fclose(file);
    return strtol(line + strlen(key), NULL, 10);
}

static long kib_left(void)
{
    return (read_number("memory.max", "") - read_number("memory.current", "") +
            read_number("memory.stat", "active_file ") +
            read_number("memory.stat", "inactive_file ") +
            read_number("memory.stat", "slab_reclaimable ")) >>
           10;
}

static APART void hoard(void)
{
    kept = memset(malloc(BLOCK), 1, BLOCK);
}

static APART void leak_for_ever(long pause_us)
{
    for (;; usleep(pause_us))
        hoard();
}

static APART void fill_but_for(long kib)
{
    while (kib_left() > kib)
        hoard();
}

static APART void add_blocks(long count)
{
    while (count-- > 0) {
        struct link *link = malloc(sizeof *link);
        link->next = chain;
        chain = link;
    }
}

static APART void free_blocks(long count)
{
    while (count-- > 0) {
        struct link *link = chain;
        chain = link->next;
        free(link);
    }
}

static void descend(long path, int depth);

static APART void go_left(long path, int depth) // NOLINT(misc-no-recursion)
{
    descend(path, depth);
}

static APART void go_right(long path, int depth) // NOLINT(misc-no-recursion)
{
    descend(path, depth);
}

static APART void descend(long path, int depth) // NOLINT(misc-no-recursion)
{
    if (depth == 0)
        free(kept = malloc(100));
    else
        (path & 1 ? go_right : go_left)(path >> 1, depth - 1);
}

static APART void use_stacks(long count)
{
    while (count-- > 0)
        descend(count, 16);
}

/* The kernel remembers each name that is missing, and a long one takes more. */
static void seek_names(long count)
{
    for (char name[200]; count-- > 0;) {
        snprintf(name, sizeof name, "%0190ld", count);
        if (access(name, F_OK) == 0)
            abort();
    }
}

static void log_lines(long count)
{
    for (char line[200]; count-- > 0;) {
        snprintf(line, sizeof line, "%0190ld", count);
        sonde_log(line);
        if (count % 100 == 0)
            usleep(1000);
    }
}

/* The child carries on with the orders. */
static void fork_and_wait(long status)
{
    if (fork() != 0) {
        wait(NULL);
        exit((int)status);
    }
}

static void await_lines(long count)
{
    for (int got; count > 0 && (got = getchar()) != EOF;)
        count -= got == '\n';
}

static const struct {
    const char *name;
    void (*act)(long);
} orders[] = {
    {"leak ", leak_for_ever}, {"fill ", fill_but_for}, {"blocks ", add_blocks},
    {"free ", free_blocks},   {"stacks ", use_stacks}, {"fork ", fork_and_wait},
    {"await ", await_lines},  {"names ", seek_names},  {"log ", log_lines},
};

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        for (size_t j = 0; j < sizeof orders / sizeof orders[0]; j++)
            if (strncmp(argv[i], orders[j].name, strlen(orders[j].name)) == 0)
                orders[j].act(strtol(argv[i] + strlen(orders[j].name), NULL, 10));
        printf("done %s\n", argv[i]);
    }
    return 0;
}
