/* Prints the CPU nanoseconds of one label push and pop, over eight values of a key. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { PAIRS = 20000000 };

int main(void)
{
    static const char *const values[8] = {"/",
                                          "/cart",
                                          "/checkout",
                                          "/search",
                                          "/api/v1/users",
                                          "/api/v1/orders",
                                          "/static/app.js",
                                          "/health"};
    /* Looked up, so that this builds as the other programs do; `sonde run` brings the library. */
    void (*push)(const char *, const char *) = dlsym(RTLD_DEFAULT, "sonde_label_push");
    void (*pop)(void) = dlsym(RTLD_DEFAULT, "sonde_label_pop");
    if (push == NULL || pop == NULL) {
        fputs("run this under `sonde run`\n", stderr);
        return 2;
    }
    clock_t start = clock();
    for (int i = 0; i < PAIRS; i++) {
        push("route", values[i % 8]);
        pop();
    }
    printf("%.2f\n", (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / PAIRS);
    return 0;
}
