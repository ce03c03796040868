#include "unit.h"

#include <math.h>

#include "collector/store/heap.h"

enum { LIMIT = 4000, BLOCKS = 200000, SMALL = 32, LARGE = 1 << 20 };

static void allocate(struct heap *heap, struct process_heap *owner, uint64_t address, uint64_t size)
{
    heap_allocate(heap, owner, KIND_HEAP, address, &(struct sample_key){.size = size},
                  heap_unsample(size, 1));
    assert_true(heap->records <= LIMIT);
}

static void assert_about(double bytes, double wanted)
{
    /* Four standard deviations, with a quarter of the limit in groups. */
    assert_true(fabs(bytes / wanted - 1) < 4 / sqrt(LIMIT / 4.0));
}

TEST(large_blocks_stay_exact_among_grouped_ones)
{
    struct sample_tables samples = {0};
    struct heap heap = {.samples = &samples, .record_limit = LIMIT};
    struct process_heap *owner = process_heap_create(&heap, 1, 0, NULL, 0);
    for (uint64_t address = 1; address <= BLOCKS; address++)
        allocate(&heap, owner, address, address % 1000 == 0 ? LARGE : SMALL);
    double live = heap.live;
    assert_true(live == 200.0 * LARGE + (BLOCKS - 200.0) * SMALL);
    for (uint64_t address = 1000; address <= BLOCKS; address += 1000) {
        heap_release(&heap, owner, 1, address);
        assert_true(heap.live == (live -= LARGE));
    }
    for (uint64_t address = 1; address <= BLOCKS; address += 2)
        heap_release(&heap, owner, 1, address);
    assert_about(heap.live, live / 2);
    for (uint64_t address = 2; address <= BLOCKS; address += 2)
        heap_release(&heap, owner, 1, address);
    assert_true(heap.live == 0 && heap.records == 0);
    process_heap_end(&heap, owner, false, 0);
    heap_free(&heap);
    sample_tables_free(&samples);
}

TEST(a_daemon_inherits_its_share_of_grouped_blocks)
{
    struct sample_tables samples = {0};
    struct heap heap = {.samples = &samples, .record_limit = LIMIT};
    struct process_heap *parent = process_heap_create(&heap, 1, 0, NULL, 0);
    for (uint64_t address = 1; address <= BLOCKS; address++)
        allocate(&heap, parent, address, SMALL);
    heap_note_fork(parent, 1);
    struct process_heap *daemon = process_heap_create(&heap, 2, 0, parent, 1);
    for (uint64_t address = 1; address <= BLOCKS / 2; address++) {
        heap_release(&heap, daemon, 2, address);
        assert_true(heap.records <= LIMIT * 5 / 4);
    }
    assert_true(heap.live == (double)BLOCKS * SMALL);
    process_heap_end(&heap, parent, false, 0);
    assert_about(heap.live, BLOCKS / 2.0 * SMALL);
    process_heap_end(&heap, daemon, false, 0);
    assert_true(heap.live == 0 && heap.records == 0);
    heap_free(&heap);
    sample_tables_free(&samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_blocks_stay_exact_among_grouped_ones),
        cmocka_unit_test(a_daemon_inherits_its_share_of_grouped_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
