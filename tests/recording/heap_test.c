#include "unit.h"

#include "collector/store/heap.h"

struct fixture {
    struct sample_tables samples;
    struct heap heap;
};

static struct heap *open_heap(struct fixture *fixture)
{
    *fixture = (struct fixture){.heap.samples = &fixture->samples};
    return &fixture->heap;
}

static void close_heap(struct fixture *fixture)
{
    heap_free(&fixture->heap);
    sample_tables_free(&fixture->samples);
}

static void allocate(struct heap *heap, struct process_heap *owner, uint64_t address,
                     uint32_t stack, uint64_t size)
{
    heap_allocate(heap, owner, KIND_HEAP, address, &(struct sample_key){.stack = stack},
                  heap_unsample(size, 1));
}

static struct sample_row *row_at(struct heap *heap, size_t row)
{
    return &heap->samples->tables[KIND_HEAP].rows.items[row];
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

TEST(samples_add_up_to_gos_worked_cases_and_back_to_nothing)
{
    const int64_t cases[][4] = {
        {4, 1024, 2050, 2099200}, {3, 1024, 1537, 1574400}, {1, 524288, 1, 829411}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture fixture;
        struct heap *heap = open_heap(&fixture);
        struct process_heap *owner = process_heap_create(heap, 1, 0, NULL, 0);
        for (int64_t address = 1; address <= cases[i][0]; address++)
            heap_allocate(heap, owner, KIND_HEAP, address, &(struct sample_key){0},
                          heap_unsample(cases[i][1], 524288));
        assert_int_equal((int64_t)row_at(heap, 0)->live.count, cases[i][2]);
        assert_int_equal((int64_t)row_at(heap, 0)->live.amount, cases[i][3]);
        process_heap_end(heap, owner, false, 0);
        assert_int_equal((int64_t)row_at(heap, 0)->total.amount, cases[i][3]);
        assert_true(row_at(heap, 0)->live.amount == 0 && heap->live == 0);
        close_heap(&fixture);
    }
}

enum { STACKS = 8, ADDRESSES = 64 };

/* The slow, plain way: copies every stack's live bytes at each new peak. */
struct model {
    int64_t size[ADDRESSES], live[STACKS], at_peak[STACKS], growth[STACKS], total, peak;
    uint32_t stack[ADDRESSES];
};

static void model_set(struct model *model, size_t address, uint32_t stack, int64_t size)
{
    model->live[model->stack[address]] -= model->size[address];
    model->live[stack] += size;
    model->total += size - model->size[address];
    model->stack[address] = stack;
    model->size[address] = size;
    if (model->total <= model->peak)
        return;
    model->growth[stack] += model->total - model->peak;
    model->peak = model->total;
    for (size_t i = 0; i < STACKS; i++)
        model->at_peak[i] = model->live[i];
}

static void assert_like_model(struct heap *heap, const struct model *model)
{
    int64_t at_peak[STACKS] = {0};
    int64_t growth[STACKS] = {0};
    for (size_t row = 0; row < heap->samples->tables[KIND_HEAP].rows.count; row++) {
        at_peak[row_at(heap, row)->key.stack] += (int64_t)heap_at_peak(heap, row).amount;
        growth[row_at(heap, row)->key.stack] += (int64_t)heap->history.items[row].growth.amount;
    }
    assert_memory_equal(at_peak, model->at_peak, sizeof at_peak);
    assert_memory_equal(growth, model->growth, sizeof growth);
    assert_int_equal((int64_t)heap->live, model->total);
}

TEST(peak_and_growth_match_a_plain_model_while_rows_merge)
{
    for (uint64_t run = 1; run <= 200; run++) {
        uint64_t seed = run;
        struct fixture fixture;
        struct model model = {0};
        struct heap *heap = open_heap(&fixture);
        struct process_heap *owner = process_heap_create(heap, 1, 0, NULL, 0);
        for (int step = 1; step <= 500; step++) {
            size_t address = next_random(&seed) % ADDRESSES;
            struct sample_key key = {next_random(&seed) % STACKS, .thread = step % 3};
            int64_t size = next_random(&seed) % 2 ? 1 + (int64_t)(next_random(&seed) % 999) : 0;
            if (size > 0)
                heap_allocate(heap, owner, KIND_HEAP, 1 + address, &key, heap_unsample(size, 1));
            else
                heap_release(heap, owner, 1, 1 + address);
            model_set(&model, address, key.stack, size);
            if (step % 97 == 0) {
                VEC_EACH (row, &fixture.samples.tables[KIND_HEAP].rows)
                    row->key.thread = 0;
                heap_merge_rows(heap, KIND_HEAP);
            }
            assert_like_model(heap, &model);
        }
        process_heap_end(heap, owner, false, 0);
        close_heap(&fixture);
    }
}

static struct process_heap *fork_of(struct heap *heap, struct process_heap *parent, uint32_t pid,
                                    uint32_t serial)
{
    heap_note_fork(parent, serial);
    return process_heap_create(heap, pid, 0, parent, serial);
}

TEST(a_daemon_inherits_what_it_still_has_whichever_ancestor_leaves_first)
{
    for (int middle_first = 0; middle_first < 2; middle_first++) {
        struct fixture fixture;
        struct heap *heap = open_heap(&fixture);
        struct process_heap *first = process_heap_create(heap, 1, 0, NULL, 0);
        for (uint64_t size = 1; size <= 100; size *= 10)
            allocate(heap, first, size, 0, size);
        struct process_heap *middle = fork_of(heap, first, 2, 1);
        allocate(heap, first, 1000, 0, 1000);
        heap_release(heap, middle, 2, 10);
        struct process_heap *daemon = fork_of(heap, middle, 3, 2);
        heap_release(heap, daemon, 3, 100);
        process_heap_end(heap, middle_first ? middle : first, true, 0);
        process_heap_end(heap, middle_first ? first : middle, true, 0);
        assert_int_equal((int64_t)heap->live, 1);
        heap_release(heap, daemon, 3, 1);
        assert_int_equal((int64_t)heap->live, 0);
        assert_int_equal((int64_t)heap->peak, 1111);
        process_heap_end(heap, daemon, true, 0);
        close_heap(&fixture);
    }
}

TEST(a_block_lives_as_long_as_any_worker_does)
{
    struct fixture fixture;
    struct heap *heap = open_heap(&fixture);
    struct process_heap *master = process_heap_create(heap, 1, 0, NULL, 0);
    allocate(heap, master, 1, 0, 500);
    struct process_heap *owners[] = {master, fork_of(heap, master, 2, 1),
                                     fork_of(heap, master, 3, 2)};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        assert_int_equal((int64_t)heap->live, 500);
        process_heap_end(heap, owners[i], true, 0);
    }
    assert_int_equal((int64_t)heap->live, 0);
    assert_int_equal(heap->at_exit.count, 1);
    heap_expire_at_exit(heap, LIVE_AT_EXIT_NS + 1);
    assert_int_equal(heap->at_exit.count, 0);
    close_heap(&fixture);
}

TEST(a_window_sees_only_what_changed_while_it_was_open)
{
    struct fixture fixture;
    struct sample_table window = {0};
    struct heap *heap = open_heap(&fixture);
    struct process_heap *owner = process_heap_create(heap, 1, 0, NULL, 0);
    allocate(heap, owner, 1, 7, 300);
    steps_open_window(&fixture.samples.steps, KIND_HEAP, &window);
    heap_release(heap, owner, 1, 1);
    allocate(heap, owner, 2, 7, 20);
    steps_seal(&fixture.samples.steps);
    steps_close_window(&fixture.samples.steps, KIND_HEAP, &window);
    allocate(heap, owner, 3, 7, 1);
    assert_int_equal(window.rows.count, 1);
    assert_int_equal((int64_t)window.rows.items[0].total.amount, 20);
    assert_int_equal((int64_t)window.rows.items[0].live.amount, -280);
    sample_table_clear(&window);
    process_heap_end(heap, owner, false, 0);
    close_heap(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_add_up_to_gos_worked_cases_and_back_to_nothing),
        cmocka_unit_test(peak_and_growth_match_a_plain_model_while_rows_merge),
        cmocka_unit_test(a_daemon_inherits_what_it_still_has_whichever_ancestor_leaves_first),
        cmocka_unit_test(a_block_lives_as_long_as_any_worker_does),
        cmocka_unit_test(a_window_sees_only_what_changed_while_it_was_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
