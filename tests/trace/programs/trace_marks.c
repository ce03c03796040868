/* trace_marks FILE: traces its own second half through the library, with regions, a log message,
 * GC phases and two fibers, of which one waits for the other. */
#include <sonde.h>
#include <ucontext.h>

#include "asleep.h"

enum { STACK_SIZE = 1 << 17, GARBAGE_SIZE = 64 << 20 };

static struct fiber {
    ucontext_t context;
    struct sonde_fiber *handle;
    char stack[STACK_SIZE];
} reader, writer;
static ucontext_t scheduler;

static void leave(struct fiber *fiber)
{
    sonde_fiber_switch(NULL);
    swapcontext(&fiber->context, &scheduler);
}

static void resume(struct fiber *fiber)
{
    sonde_fiber_switch(fiber->handle);
    swapcontext(&scheduler, &fiber->context);
}

static void read_item(void)
{
    sonde_region_begin("await item");
    sonde_fiber_wait(SONDE_WAIT_SYNC);
    leave(&reader);
    sonde_region_end();
    burn(10 * NS_PER_MS);
    sonde_fiber_end(reader.handle);
}

static void write_item(void)
{
    burn(40 * NS_PER_MS);
    sonde_fiber_wake(reader.handle);
    usleep(20000);
    sonde_fiber_end(writer.handle);
}

static void make(struct fiber *fiber, const char *name, void (*start)(void))
{
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, start, 0);
    fiber->handle = sonde_fiber_create(name, start, fiber->stack, STACK_SIZE);
}

static void collect(void)
{
    void *garbage = malloc(GARBAGE_SIZE);
    sonde_gc_begin();
    usleep(10000);
    sonde_sweep_begin();
    usleep(5000);
    sonde_sweep_end();
    free(garbage);
    sonde_gc_end();
}

int main(int argc, char **argv)
{
    int out = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0644) : -1;
    if (out < 0 || sonde_start(NULL) != 0)
        return 2;
    sonde_region_begin("warm-up");
    sonde_region_end();
    if (sonde_trace_start() != 0)
        return 3;
    sonde_region_begin("request");
    sonde_log("gr\xc3\xbc\xc3\x9f \"dich\"\x1b");
    make(&reader, "reader", read_item);
    make(&writer, "writer", write_item);
    resume(&reader);
    resume(&writer);
    resume(&reader);
    collect();
    sonde_region_end();
    return sonde_write_trace(out) != 0 || sonde_stop() != 0;
}
