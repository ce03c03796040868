#include "inspect/inject/call_stacks.h"

#include <signal.h>

#include "inspect/target.h"

/* The agent may have switched stacks. But it blocks every signal, which libc lets no program do. */
static bool is_in_call(const struct wire_attach_entry *entry, const struct tracee *tracee)
{
    uint64_t unblockable = UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1);
    struct registers registers;
    arch_from_ptrace(&tracee->registers, &registers);
    return (tracee->mask | unblockable) == UINT64_MAX ||
           registers.value[ARCH_SP] - (uintptr_t)entry->stacks <
               sizeof *entry->stacks * WIRE_ATTACH_STACK_COUNT;
}

uint64_t call_stacks_choose(const struct wire_attach_entry *entry, const struct tracee *tracee,
                            pid_t pid)
{
    uint64_t chosen = 0;
    for (int i = 1; i <= WIRE_ATTACH_STACK_COUNT; i++) {
        uint64_t place = ((uintptr_t)entry->stacks[i] - sizeof(struct wire_attach_call)) & -16;
        struct target_stat stat;
        pid_t user;
        if (!tracee_read(tracee, place + offsetof(struct wire_attach_call, user), &user,
                         sizeof user))
            return 0;
        if (user == tracee->tid)
            return is_in_call(entry, tracee) ? 0 : place;
        if (chosen == 0 && (user == 0 || !target_read_stat((struct task){pid, user}, &stat)))
            chosen = place;
    }
    return chosen;
}

void call_stacks_give_back(const struct tracee *tracee, uint64_t place)
{
    tracee_write(tracee, place + offsetof(struct wire_attach_call, user), &(pid_t){0},
                 sizeof(pid_t));
}
