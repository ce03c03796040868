/* Shows the Boehm collector's phases in Sonde's traces.
 *
 *     cc boehm.c $(pkg-config --cflags --libs sonde bdw-gc) -o boehm
 *     sonde run --trace -o recording -- ./boehm
 *     sonde trace threads recording
 */
#define GC_THREADS
#include <gc.h>
#include <pthread.h>
#include <stdio.h>

#include <sonde.h>

enum { WORKERS = 2, ROUNDS = 40, DEPTH = 14 };

/* Called with the collector's lock held, and at times with the world stopped. These four calls
 * take no lock and allocate nothing, so they are safe there. */
static void GC_CALLBACK on_collection(GC_EventType event)
{
    switch (event) {
    case GC_EVENT_START:
        sonde_gc_begin();
        break;
    case GC_EVENT_RECLAIM_START:
        sonde_sweep_begin();
        break;
    case GC_EVENT_RECLAIM_END:
        sonde_sweep_end();
        break;
    case GC_EVENT_END:
        sonde_gc_end();
        break;
    default:
        break;
    }
}

struct tree {
    struct tree *left, *right;
};

static struct tree *grow(int depth)
{
    struct tree *tree = GC_NEW(struct tree);
    if (tree != NULL && depth > 0) {
        tree->left = grow(depth - 1);
        tree->right = grow(depth - 1);
    }
    return tree;
}

static void *make_garbage(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        sonde_region_begin("grow a tree");
        grow(DEPTH);
        sonde_region_end();
    }
    return unused;
}

int main(void)
{
    GC_INIT();
    GC_set_on_collection_event(on_collection);
    unsigned long before = GC_get_gc_no();

    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, make_garbage, NULL) != 0)
            return 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    printf("%lu collections\n", GC_get_gc_no() - before);
    return 0;
}
