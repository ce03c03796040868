/* planted SCALE [fork|corrupt]: loses some blocks and keeps others, in known numbers. */
#include <pthread.h>
#include <sys/wait.h>

#include "waiting.h"

struct node {
    struct node *next;
    char *text;
    char rest[24];
};

static struct node **cache;
static __thread void *scratch;
static long scale;

static NOINLINE void lose_singly(void)
{
    for (long i = 0; i < 100 * scale; i++)
        USE(clean_block(100));
}

static NOINLINE void lose_list(void)
{
    struct node *head = NULL;
    for (long i = 0; i < 50 * scale; i++) {
        struct node *node = clean_block(sizeof *node);
        node->next = head;
        head = node;
    }
    USE(head);
}

static NOINLINE void lose_cycle(void)
{
    void **one = clean_block(200), **other = clean_block(200);
    *one = other;
    *other = one;
    USE(one);
}

static NOINLINE void lose_mapped(void)
{
    USE(clean_block(40 << 20));
}

static NOINLINE void *lose_in_thread(void *unused)
{
    void *volatile left_on_stack[10];
    for (int i = 0; i < 10; i++)
        left_on_stack[i] = clean_block(3000);
    USE(left_on_stack);
    return unused;
}

/* Its only pointer is in a block that was freed. */
static NOINLINE void lose_by_free(void)
{
    void **holder = clean_block(64);
    holder[5] = clean_block(700);
    USE(holder);
    free(holder);
}

/* These end in a thread's cache, in fast bins and in bins, and are no leaks. */
static NOINLINE void free_many(void)
{
    void *blocks[600];
    for (size_t i = 0; i < 600; i++)
        blocks[i] = clean_block(8 + i / 20 * 56);
    for (size_t i = 0; i < 600; i++)
        free(blocks[i]);
}

static NOINLINE char *make_text(void)
{
    return memset(malloc(1000), 'x', 1000);
}

static NOINLINE void fill_cache(void)
{
    cache = clean_block(20 * scale * sizeof(struct node *));
    for (long i = 0; i < 20 * scale; i++) {
        cache[i] = clean_block(sizeof(struct node));
        cache[i]->text = make_text();
    }
}

static NOINLINE void hold_in_frame(void)
{
    void *held = clean_block(5 << 20);
    wipe_stack();
    await_line();
    free(held);
}

static NOINLINE void overwrite_header(void)
{
    size_t *volatile block = (size_t *)cache[scale];
    block[-1] = 0x4141414141414141;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    const char *mode = argc > 2 ? argv[2] : "";
    scale = strtol(argv[1], NULL, 10);
    scratch = clean_block(7000);
    fill_cache();
    lose_singly();
    lose_list();
    lose_cycle();
    lose_mapped();
    pthread_create(&thread, NULL, lose_in_thread, NULL);
    pthread_join(thread, NULL);
    lose_by_free();
    free_many();
    if (strcmp(mode, "corrupt") == 0)
        overwrite_header();
    if (strcmp(mode, "fork") == 0 && fork() != 0) {
        wait(NULL);
        _exit(0);
    }
    hold_in_frame();
    USE(scratch);
    return 0;
}
