/* Signal-safe. */
#include "agent/samplers/heap.h"

#include "agent/core/stacks.h"
#include "agent/core/thread.h"

/* While the sampler is off, a thread looks this often whether it still is. */
enum { IDLE_GAP = 2048 };

/* The natural logarithm, to eleven digits, since libm is not to be had. */
static double logarithm(double x)
{
    uint64_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023;
    bits = bits << 12 >> 12 | UINT64_C(1023) << 52;
    __builtin_memcpy(&x, &bits, sizeof x);

    double z = (x - 1) / (x + 1), sum = 0;
    for (int odd = 19; odd >= 1; odd -= 2)
        sum = sum * z * z + 1.0 / odd;
    return exponent * 0.6931471805599453 + 2 * z * sum;
}

static uint64_t draw_gap(int64_t rate)
{
    if (rate <= 1)
        return rate == 1 ? 0 : IDLE_GAP;
    double uniform = (double)(int64_t)(self_random() >> 11 | 1) * 0x1p-53;
    double gap = -logarithm(uniform) * (double)rate;
    return gap < 0x1p62 ? (uint64_t)(int64_t)gap + 1 : UINT64_C(1) << 62;
}

int64_t heap_decide(size_t size)
{
    self.heap_decisions++;
    int64_t drawn_under = self.heap_rate;
    int64_t rate = thread_recording() != NULL ? rates.heap_rate : 0;
    self.heap_rate = rate;
    self.bytes_to_sample = draw_gap(rate);
    if (rate <= 1)
        return rate;
    if (drawn_under != 0)
        return drawn_under;

    /* The gap that ended was no draw, so this block takes its chance against a real one. */
    if (heap_passes(size))
        return 0;
    self.bytes_to_sample = draw_gap(rate);
    return rate;
}

void heap_record(uint64_t key, size_t size, int64_t rate)
{
    struct recording *recording = key != 0 && rate != 0 ? thread_recording() : NULL;
    if (recording == NULL)
        return;

    uint64_t stack = stack_here(recording, PRIORITY_HEAP);
    struct wire_alloc record = {.origin = thread_origin(recording, kernel_now(), stack),
                                .key = key,
                                .size = size,
                                .rate = (uint64_t)rate};
    if (blocks_add(recording, key)) {
        if (record_send(recording, WIRE_ALLOC, self.tid, &record, sizeof record, PRIORITY_HEAP))
            return;
        blocks_take_back(key);
    }
    recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    recording_lose(recording, WIRE_LOST_ALLOC_BYTES, size > record.rate ? size : record.rate);
}
