#include "tables/kinds.h"

#include <string.h>

/* clang-format off */
#define HEAP_TYPES {{"alloc_objects", "count"}, {"alloc_space", "bytes"}, \
                    {"inuse_objects", "count"}, {"inuse_space", "bytes"}}
#define WAIT_TYPES {{"contentions", "count"}, {"delay", "nanoseconds"}}

static const struct shape shapes[] = {
    {SHAPE_CPU, "cpu", TALLY_CPU, RATE_CPU,
     {{"samples", "count"}, {"cpu", "nanoseconds"}}, {"cpu", "nanoseconds"}},
    {SHAPE_HEAP, "heap", TALLY_HEAP, RATE_HEAP, HEAP_TYPES, {"space", "bytes"}},
    {SHAPE_ALLOCS, "allocs", TALLY_HEAP, RATE_HEAP, HEAP_TYPES, {"space", "bytes"}},
    {SHAPE_PEAK, "peak", TALLY_HEAP, RATE_HEAP,
     {{"inuse_objects", "count"}, {"inuse_space", "bytes"}}, {"space", "bytes"}},
    {SHAPE_GROWTH, "growth", TALLY_HEAP, RATE_HEAP,
     {{"objects", "count"}, {"space", "bytes"}}, {"space", "bytes"}},
    {SHAPE_MUTEX, "mutex", TALLY_MUTEX, RATE_MUTEX, WAIT_TYPES, {"contentions", "count"}},
    {SHAPE_BLOCK, "block", TALLY_BLOCK, RATE_BLOCK, WAIT_TYPES, {"contentions", "count"}},
    {SHAPE_WALL, "wall", TALLY_WALL, RATE_COUNT,
     {{"samples", "count"}, {"wall", "nanoseconds"}}, {"wall", "nanoseconds"}},
    {SHAPE_THREADCREATE, "threadcreate", TALLY_THREADCREATE, RATE_COUNT,
     {{"threadcreate", "count"}}, {"threadcreate", "count"}},
    {SHAPE_THREADS, "threads", TALLY_KIND_COUNT, RATE_COUNT, {{NULL}}, {NULL}},
    {SHAPE_RESOURCE, NULL, TALLY_RESOURCES, RATE_COUNT, {{"amount", "count"}}, {NULL, "count"}},
};
/* clang-format on */

const struct shape *shape_find(const char *name)
{
    const struct shape *shape = shapes;
    while (shape->name != NULL && strcmp(shape->name, name) != 0)
        shape++;
    return shape;
}

bool kinds_name_is_taken(const char *name)
{
    static const char *const routes[] = {"profile", "goroutine", "trace", "flight",
                                         "cmdline", "symbol",    "ui",    "processes"};
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++)
        if (strcmp(name, routes[i]) == 0)
            return true;
    return shape_find(name)->id != SHAPE_RESOURCE;
}
