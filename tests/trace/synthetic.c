#include "synthetic.h"

#include "base/hash.h"
#include "trace/file/layout.h"

enum { STAGES = 3, CHUNK_BYTES = 1 << 18, CHAOS_CHUNK_STEPS = 37, STEP_NS = 20000 };
#define ROUND_NS (100 * MS)

struct actor {
    int64_t since; /* The end of its last wait. */
    struct trace_clocks clocks;
};

struct world {
    struct synthetic options;
    struct script *script;
    uint64_t draws;
    int64_t now;
    struct actor *actors;
    int64_t (*truth)[TRACE_STATE_COUNT];
    uint32_t starts[STAGES], work[STAGES], waits[STAGES];
};

static uint64_t below(struct world *world, uint64_t limit)
{
    return hash_mix(hash_mix(0, world->options.seed), ++world->draws) % limit;
}

/* A random part of `length`, in whole ticks. */
static int64_t part_of(struct world *world, int64_t length)
{
    return (int64_t)below(world, length / TRACE_TICK_NS + 1) * TRACE_TICK_NS;
}

static void spend(struct world *world, uint32_t index, enum trace_state state, int64_t time)
{
    world->truth[index][state] += time;
    world->actors[index].clocks.cpu += state == TRACE_EXEC ? time : 0;
    world->actors[index].clocks.delay += state == TRACE_SCHED_WAIT ? time : 0;
    world->actors[index].since += time;
}

static void stay_busy(struct world *world, uint32_t index, int64_t length)
{
    int64_t preempted = below(world, 4) == 0 ? part_of(world, length / 2) : 0;
    spend(world, index, TRACE_SCHED_WAIT, preempted);
    spend(world, index, TRACE_EXEC, length - preempted);
}

static void add_wait(struct world *world, uint32_t index)
{
    static const enum trace_reason reasons[STAGES] = {TRACE_WAIT_IO, TRACE_WAIT_COND,
                                                      TRACE_WAIT_MUTEX};
    struct actor *actor = &world->actors[index];
    stay_busy(world, index, part_of(world, world->now - actor->since));
    bool sleeps = below(world, 8) == 0;
    struct trace_event event = {.kind = TRACE_EVENT_WAIT,
                                .thread = SCRIPT_PID + index,
                                .time = world->now,
                                .since = actor->since,
                                .reason = sleeps ? TRACE_WAIT_SLEEP : reasons[index % STAGES],
                                .stack = world->waits[index % STAGES],
                                .has_cpu = true};
    int64_t latency = sleeps || index == 0 ? 0 : part_of(world, (world->now - actor->since) / 8);
    if (!sleeps && index > 0) {
        event.other = SCRIPT_PID + index - 1;
        event.woken = world->now - latency;
    }
    spend(world, index, trace_reason_state(event.reason), world->now - actor->since - latency);
    spend(world, index, TRACE_SCHED_WAIT, latency);
    event.clocks = actor->clocks;
    script_add(world->script, event);
}

static void add_reading(struct world *world, uint32_t index)
{
    stay_busy(world, index, world->now - world->actors[index].since);
    script_add(world->script,
               (struct trace_event){TRACE_EVENT_CLOCKS, SCRIPT_PID + index, .time = world->now,
                                    .has_cpu = true, .has_delay = true,
                                    .clocks = world->actors[index].clocks});
}

static void add_marks(struct world *world, uint32_t index)
{
    struct trace_event event = {TRACE_EVENT_BEGIN, SCRIPT_PID + index, .time = world->now,
                                .mark = below(world, TRACE_MARK_LOG + 1), .text = "request"};
    script_add(world->script, event);
    event.kind = TRACE_EVENT_FINISH;
    event.time = world->now += part_of(world, STEP_NS);
    if (event.mark != TRACE_MARK_LOG)
        script_add(world->script, event);
    script_add(world->script, (struct trace_event){TRACE_EVENT_HEAP, .time = world->now,
                                                   .value = (int64_t)below(world, 1 << 30)});
}

static void add_nonsense(struct world *world)
{
    struct trace_event event = {.kind = below(world, TRACE_EVENT_WAIT + 1), .text = "\x1b\xff\""};
    int64_t reach = below(world, 8) == 0 ? 1000 * MS : MS;
    event.thread = SCRIPT_PID + below(world, 2 * (uint64_t)world->options.threads);
    event.other = SCRIPT_PID + below(world, 2 * (uint64_t)world->options.threads);
    event.stack = below(world, 12);
    event.time = world->now + reach / 8 - part_of(world, reach);
    event.since = event.time - part_of(world, reach);
    event.woken = event.time - part_of(world, reach);
    event.value = part_of(world, reach);
    event.reason = 1 + below(world, TRACE_REASON_COUNT - 1);
    event.mark = below(world, TRACE_MARK_LOG + 1);
    event.has_cpu = below(world, 2);
    event.has_delay = below(world, 2);
    event.clocks.cpu = part_of(world, world->now);
    event.clocks.delay = part_of(world, world->now);
    event.clocks.short_waits[below(world, TRACE_SHORT_COUNT)] = part_of(world, world->now);
    event.declared.pid = SCRIPT_PID + (int32_t)below(world, 2);
    event.declared.is_fiber = below(world, 2);
    event.declared.is_fresh = below(world, 2);
    event.named.tid = SCRIPT_PID + (int32_t)below(world, 4);
    if (event.kind == TRACE_EVENT_CLOCKS && below(world, 2))
        event.reason = TRACE_BUSY;
    if (event.kind != TRACE_EVENT_END || below(world, 8) == 0)
        script_add(world->script, event);
}

static void begin(struct world *world)
{
    static const char *const stages[STAGES] = {"read_requests", "transform", "write_replies"};
    for (int i = 0; i < STAGES; i++) {
        char *work = xasprintf("checksum;%s", stages[i]);
        char *wait = xasprintf("take_next;%s", stages[i]);
        world->starts[i] = script_stack(world->script, stages[i]);
        world->work[i] = script_stack(world->script, work);
        world->waits[i] = script_stack(world->script, wait);
        free(work);
        free(wait);
    }
    for (uint32_t i = 0; i < world->options.threads; i++)
        script_thread(world->script, SCRIPT_PID + i, 0, world->starts[i % STAGES],
                      i > 0 ? SCRIPT_PID : 0);
}

static void add_step(struct world *world)
{
    world->now += TRACE_TICK_NS + part_of(world, STEP_NS);
    uint32_t index = below(world, world->options.threads);
    uint64_t dice = below(world, 1000);
    if (world->options.chaos && dice >= 900)
        add_nonsense(world);
    else if (dice < 2)
        add_marks(world, index);
    else if (dice < 50)
        script_add(world->script,
                   (struct trace_event){TRACE_EVENT_SAMPLE, SCRIPT_PID + index, .time = world->now,
                                        .stack = world->work[index % STAGES], .value = MS / 10});
    else
        add_wait(world, index);
}

int64_t (*synthetic_write(struct synthetic options, struct script *script))[TRACE_STATE_COUNT]
{
    struct world world = {.options = options,
                          .script = script,
                          .actors = xcalloc(options.threads, sizeof *world.actors),
                          .truth = xcalloc(options.threads, sizeof *world.truth)};
    begin(&world);
    int64_t next_round = ROUND_NS;
    for (uint64_t step = 0; step < options.events; step++) {
        add_step(&world);
        for (uint32_t i = 0; i < options.threads && world.now >= next_round; i++)
            add_reading(&world, i);
        if (world.now >= next_round || script->encoder.body.size > CHUNK_BYTES ||
            (options.chaos && step % CHAOS_CHUNK_STEPS == 0))
            script_cut(script, world.now);
        next_round += world.now >= next_round ? ROUND_NS : 0;
    }
    for (uint32_t i = 0; i < options.threads; i++) {
        add_reading(&world, i);
        script_add(script,
                   (struct trace_event){TRACE_EVENT_END, SCRIPT_PID + i, .time = world.now});
    }
    script_end(script, world.now);
    free(world.actors);
    return world.truth;
}
