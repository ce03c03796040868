#include "collector/threads/wall.h"

#include <math.h>

static void accounts_free(struct wall_accounts *accounts)
{
    VEC_FREE(&accounts->all);
    map_free(&accounts->by_thread);
}

void wall_free(struct wall *wall)
{
    accounts_free(&wall->accounts);
    tally_clear(&wall->threads);
    *wall = (struct wall){0};
}

static void count_up_to_now(struct wall *wall, struct collector *collector)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    double elapsed = (double)(now - wall->counted_until_ns);
    wall->counted_until_ns = now;
    VEC_EACH (place, &wall->threads.rows) {
        double time = place->total.count * elapsed;
        collector_count(collector, TALLY_WALL, &place->key, time / WALL_PERIOD_NS, time);
    }
}

bool wall_follow_wishes(struct wall *wall, struct collector *collector)
{
    bool is_wanted = collector_is_counting(collector, TALLY_WALL);
    if (is_wanted == wall->is_on)
        return false;
    wall_free(wall);
    wall->is_on = is_wanted;
    wall->counted_until_ns = wall->surveyed_ns = clock_ns(CLOCK_MONOTONIC);
    return is_wanted;
}

void wall_count(struct wall *wall, struct collector *collector)
{
    if (wall->has_survey && clock_ns(CLOCK_MONOTONIC) - wall->counted_until_ns > WALL_PERIOD_NS / 2)
        count_up_to_now(wall, collector);
}

/* Compares the running time that was counted since the last survey with the kernel's. */
static void settle(struct wall_account *account, const struct row *row, double elapsed)
{
    bool is_running = row->state == ROW_RUNNING;
    bool never_waited =
        account->was_running && is_running && account->sequence == row->slot.sequence;
    double ran = 0;
    if (never_waited) {
        ran = elapsed; /* The kernel's totals lag while a thread keeps or awaits a CPU. */
    } else if (row->reason == WIRE_ON_SPINLOCK || account->times.turns == 0) {
        ran = account->running_share * elapsed;
    } else if (row->times.turns >= account->times.turns) {
        ran = (double)(row->times.cpu_ns - account->times.cpu_ns);
        /* Otherwise the wait for a CPU most likely ended a sleep, and belongs to that. */
        if (is_running || account->was_running)
            ran += (double)(row->times.delay_ns - account->times.delay_ns);
    }
    account->owed_ns += fmin(ran, elapsed) - account->running_share * elapsed;

    bool can_split = is_running ? !never_waited && account->last_wait.word != 0
                                : row->sampled_stack != CATALOG_NO_STACK;
    double share = is_running + (can_split ? account->owed_ns / fmax(elapsed, WALL_PERIOD_NS) : 0);
    account->running_share = fmin(fmax(share, 0), 1);
    account->was_running = is_running;
    account->sequence = row->slot.sequence;
    if (row->times.turns != 0)
        account->times = row->times;
}

static void add_share(struct wall *wall, struct tally_key key, double share)
{
    if (share > 0)
        tally_add_row(&wall->threads, &(struct tally_row){.key = key, .total.count = share});
}

/* Divides the thread's next interval between running and its wait. */
static void place(struct wall *wall, struct catalog *catalog, const struct row *row,
                  struct wall_account *account)
{
    struct tally_key running = row->key;
    running.word = catalog_add_text(catalog, ROW_RUNNING_NAME);
    if (row->state != ROW_RUNNING) {
        account->last_wait = row->key;
        account->last_wait.word = catalog_add_text(catalog, row_state_name(row));
        running.stack = row->sampled_stack;
    }
    add_share(wall, running, account->running_share);
    add_share(wall, account->last_wait, 1 - account->running_share);
}

void wall_update(struct wall *wall, struct collector *collector, const struct rows *rows)
{
    if (!wall->is_on)
        return;
    /* The first survey also stands for the time that it took to begin. */
    if (wall->has_survey)
        count_up_to_now(wall, collector);
    wall->has_survey = true;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    struct wall_accounts accounts = {0};
    tally_clear(&wall->threads);
    VEC_EACH (row, &rows->all) {
        uint64_t thread = (uint64_t)row->slot.serial << 32 | row->tid;
        const struct map_entry *known = map_find(&wall->accounts.by_thread, thread);
        struct wall_account account = {0};
        if (known != NULL)
            account = wall->accounts.all.items[known->value];
        settle(&account, row, (double)(now - wall->surveyed_ns));
        place(wall, collector_catalog(collector), row, &account);
        map_insert(&accounts.by_thread, thread)->value = accounts.all.count;
        VEC_PUSH(&accounts.all, account);
    }
    accounts_free(&wall->accounts);
    wall->accounts = accounts;
    wall->surveyed_ns = now;
}
