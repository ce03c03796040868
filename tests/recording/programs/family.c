/* Hands blocks of a megabyte across forks, execs and exits. The argument picks the story. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apart.h"

enum { MEGABYTE = 1000000 };

static void *volatile kept;

#define SOURCE(name)                                                                               \
    static APART void *name(void)                                                                  \
    {                                                                                              \
        return kept = malloc(MEGABYTE);                                                            \
    }

SOURCE(kept_by_all)
SOURCE(freed_by_child)
SOURCE(freed_by_parent)
SOURCE(after_the_fork)
SOURCE(in_the_child)

static void workers(void)
{
    kept_by_all();
    void *childs = freed_by_child();
    void *parents = freed_by_parent();
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            free(childs);
            exit(0);
        }
    }
    free(parents);
    while (wait(NULL) > 0)
        continue;
}

/* Both ancestors leave at once. The daemon prints its pid, and lives until stdin ends. */
static void daemonize(void)
{
    kept_by_all();
    void *childs = freed_by_child();
    if (fork() != 0) {
        after_the_fork();
        return;
    }
    free(childs);
    if (fork() != 0)
        _exit(0);
    printf("daemon %d\n", getpid());
    fflush(stdout);
    getchar();
    in_the_child();
}

static void one_at_a_time(void)
{
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            in_the_child();
            _exit(0);
        }
        wait(NULL);
    }
}

/* Two processes hold a block in turns, as fast as they can. */
static void in_turns(void)
{
    int there[2];
    int back[2];
    char token = 0;
    if (pipe(there) != 0 || pipe(back) != 0)
        abort();
    int is_child = fork() == 0;
    for (int i = 0; i < 200; i++) {
        if (is_child && read(there[0], &token, 1) != 1)
            abort();
        free(is_child ? in_the_child() : after_the_fork());
        if (write(is_child ? back[1] : there[1], &token, 1) != 1 ||
            (!is_child && read(back[0], &token, 1) != 1))
            abort();
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    const char *story = argc > 1 ? argv[1] : "";
    if (strcmp(story, "workers") == 0)
        workers();
    if (strcmp(story, "daemon") == 0)
        daemonize();
    if (strcmp(story, "one-at-a-time") == 0)
        one_at_a_time();
    if (strcmp(story, "in-turns") == 0)
        in_turns();
    if (strcmp(story, "exec") == 0 && kept_by_all() != NULL)
        execl(argv[0], argv[0], "after-exec", (char *)NULL);
    if (strcmp(story, "after-exec") == 0)
        in_the_child();
    return 0;
}
