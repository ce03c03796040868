#include "wire/filter.h"

#include <linux/seccomp.h>
#include <stddef.h>

/* What the filter's accumulator holds on reaching an instruction. */
enum knowledge { UNREACHED, KNOWN, UNKNOWN };
struct state {
    uint32_t value;
    enum knowledge knowledge;
};

/* Jumps only go forward, so one pass in order visits every path. */
static struct state states[BPF_MAXINSNS];

static void reach(size_t at, struct state state)
{
    if (at >= BPF_MAXINSNS)
        return;
    if (states[at].knowledge == UNREACHED)
        states[at] = state;
    else if (state.knowledge != KNOWN || state.value != states[at].value)
        states[at].knowledge = UNKNOWN;
}

static struct state after_step(struct sock_filter step, struct state state, uint32_t machine,
                               uint32_t call)
{
    if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
        return (struct state){call, KNOWN};
    if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
        return (struct state){machine, KNOWN};
    if (step.code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct state){state.value & step.k, state.knowledge};
    return (struct state){0, UNKNOWN};
}

static void follow_jump(size_t next, struct sock_filter step, struct state state)
{
    unsigned test = BPF_OP(step.code);
    if (test == BPF_JA) {
        reach(next + step.k, state);
        return;
    }
    bool is_known = state.knowledge == KNOWN && BPF_SRC(step.code) == BPF_K;
    bool holds =
        (test == BPF_JEQ && state.value == step.k) || (test == BPF_JGT && state.value > step.k) ||
        (test == BPF_JGE && state.value >= step.k) || (test == BPF_JSET && (state.value & step.k));
    if (!is_known || holds)
        reach(next + step.jt, state);
    if (!is_known || !holds)
        reach(next + step.jf, state);
}

static bool is_refusal(struct sock_filter step, bool counts_errors)
{
    uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
    return BPF_RVAL(step.code) != BPF_K ||
           (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            (action != SECCOMP_RET_ERRNO || counts_errors));
}

bool wire_filter_may_refuse(const struct sock_fprog *filter, uint32_t machine, uint32_t call,
                            bool counts_errors)
{
    for (size_t at = 0; at < filter->len; at++)
        states[at] = (struct state){0, at == 0 ? KNOWN : UNREACHED};
    for (size_t at = 0; at < filter->len; at++) {
        struct sock_filter step = filter->filter[at];
        if (states[at].knowledge == UNREACHED)
            continue;
        if (BPF_CLASS(step.code) == BPF_JMP)
            follow_jump(at + 1, step, states[at]);
        else if (BPF_CLASS(step.code) != BPF_RET)
            reach(at + 1, after_step(step, states[at], machine, call));
        else if (is_refusal(step, counts_errors))
            return true;
    }
    return false;
}
