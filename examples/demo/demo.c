/* A small service with two planted faults, for a first look at Sonde:
 *   - checksum() takes most of the CPU time, because handle_request() calls it for each field;
 *   - remember_session() leaks 4 KiB for each request.
 *
 *   cc -O2 -g demo.c -o demo && sonde run -- ./demo [REQUESTS]
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATE __attribute__((noinline))

enum { BODY_BYTES = 8192, SESSION_BYTES = 4096, FIELDS = 4 };

static void *volatile newest_session;

SEPARATE static unsigned char *read_request(long number)
{
    unsigned char *body = malloc(BODY_BYTES);
    if (body == NULL)
        abort();
    uint32_t state = (uint32_t)number;
    for (size_t i = 0; i < BODY_BYTES; i++) {
        state = state * 1664525 + 1013904223;
        body[i] = state >> 24;
    }
    return body;
}

SEPARATE static uint32_t checksum(const unsigned char *body, uint32_t sum)
{
    for (size_t i = 0; i < BODY_BYTES; i++)
        sum = (sum ^ body[i]) * 16777619;
    return sum;
}

SEPARATE static void remember_session(const unsigned char *body)
{
    void *session = malloc(SESSION_BYTES);
    if (session == NULL)
        abort();
    newest_session = memcpy(session, body, SESSION_BYTES);
}

SEPARATE static uint32_t handle_request(long number)
{
    unsigned char *body = read_request(number);
    uint32_t sum = 0;
    for (int field = 0; field < FIELDS; field++)
        sum = checksum(body, sum);
    remember_session(body);
    free(body);
    return sum;
}

int main(int argc, char **argv)
{
    long requests = argc > 1 ? atol(argv[1]) : 40000;
    uint32_t sum = 0;
    for (long number = 0; number < requests; number++)
        sum ^= handle_request(number);
    printf("served %ld requests (checksum %08x)\n", requests, sum);
    return 0;
}
