/* A small ucontext scheduler that tells Sonde of its fibers.
 *
 *   cc -O2 -g fibers.c $(pkg-config --cflags --libs sonde) -o fibers
 *   sonde run --trace -o out -- ./fibers
 *   sonde traces out; sonde tags out; sonde trace threads out
 *
 * Each fiber parses a request, and then parks while the scheduler compresses its answer.
 */
#include <sonde.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <ucontext.h>

enum { FIBER_COUNT = 3, REQUESTS = 20, STACK_SIZE = 64 << 10 };

struct fiber {
    ucontext_t context;
    struct sonde_fiber *handle;
    bool wants_compression, has_ended;
    char stack[STACK_SIZE];
};

static struct fiber fibers[FIBER_COUNT], *running;
static ucontext_t scheduler;

static inline __attribute__((always_inline)) void compute(long milliseconds)
{
    for (clock_t end = clock() + milliseconds * CLOCKS_PER_SEC / 1000; clock() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

__attribute__((noinline)) static void parse_request(void)
{
    compute(3);
}

__attribute__((noinline)) static void compress_answer(void)
{
    compute(6);
}

__attribute__((noinline)) static void await_compression(void)
{
    struct fiber *fiber = running;
    fiber->wants_compression = true;
    sonde_fiber_wait(SONDE_WAIT_SYNC);
    sonde_fiber_switch(NULL);
    swapcontext(&fiber->context, &scheduler);
}

static void serve_client(void)
{
    for (int i = 0; i < REQUESTS; i++) {
        parse_request();
        await_compression();
    }
    running->has_ended = true;
    sonde_fiber_end(running->handle);
}

static void create_fiber(struct fiber *fiber, const char *client)
{
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, serve_client, 0);

    sonde_label_push("client", client);
    fiber->handle = sonde_fiber_create(client, serve_client, fiber->stack, STACK_SIZE);
    sonde_label_pop();
}

static void take_turn(struct fiber *fiber)
{
    if (fiber->wants_compression) {
        /* This runs on the scheduler's stack, and shows under the fiber's await_compression. */
        sonde_fiber_work_begin(fiber->handle);
        compress_answer();
        sonde_fiber_work_end();
        fiber->wants_compression = false;
        sonde_fiber_wake(fiber->handle);
    }
    running = fiber;
    sonde_fiber_switch(fiber->handle);
    swapcontext(&scheduler, &fiber->context);
}

int main(void)
{
    const char *clients[FIBER_COUNT] = {"north", "south", "west"};
    for (int i = 0; i < FIBER_COUNT; i++)
        create_fiber(&fibers[i], clients[i]);
    for (int turn = 0; !fibers[turn % FIBER_COUNT].has_ended; turn++)
        take_turn(&fibers[turn % FIBER_COUNT]);
    puts("served every client");
    return 0;
}
