/* Prints all that it was started with, and ends with status 7. With LIBRARY, it is a library whose
 * constructor would show if it ran twice. It builds with any libc. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef LIBRARY
__attribute__((constructor)) static void greet(void)
{
    puts("constructor");
    fflush(stdout);
}
#else
extern char **environ;

static void *complain(void *unused)
{
    fputs("on stderr\n", stderr);
    return unused;
}

int main(int argc, char **argv)
{
    char name[17] = "";
    prctl(PR_GET_NAME, name);
    printf("name %s, next descriptor %d\n", name, dup(0));
    while (argc-- > 0)
        printf("argument %s\n", *argv++);
    for (argv = environ; *argv != NULL; argv++)
        puts(*argv);
    pthread_t thread;
    pthread_create(&thread, NULL, complain, NULL);
    pthread_join(thread, NULL);
    return 7;
}
#endif
