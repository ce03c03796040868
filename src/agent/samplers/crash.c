/* Signal-safe. */
#include "agent/samplers/crash.h"

#include "agent/core/stacks.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/text.h"
#include "agent/unwind/memory_copy.h"

enum {
    LARGEST_FRAME = 1 << 30,
    CALL_TEXT_SIZE = 256,
};

/* The other threads run on meanwhile, so the death is not put off for longer. */
#define LONGEST_SEARCH_NS (SECOND_NS / 10)

static bool is_fault(const siginfo_t *info)
{
    return info->si_code > 0 && info->si_code != SI_KERNEL;
}

/* Either a push has failed, or a large frame has taken the stack pointer out of the stack. */
static bool is_overflow(const siginfo_t *info, uintptr_t sp)
{
    uintptr_t address = (uintptr_t)info->si_addr;
    return info->si_signo == SIGSEGV && is_fault(info) &&
           (address < sp ? sp - address <= arch_page_size()
                         : address - sp < LARGEST_FRAME && !kernel_may_read((void *)(sp & -8UL)));
}

/* After a call through a bad pointer, the place of that call is the first that means anything. */
static void undo_call(struct registers *registers)
{
    uint64_t return_address = arch_strip(registers->value[ARCH_LR]);
    uint8_t code[ARCH_CALL_SIZE];
    if ((ARCH_HAS_LINK_REGISTER ||
         memory_copy(&return_address, registers->value[ARCH_SP], sizeof return_address)) &&
        memory_copy(code, return_address - sizeof code, sizeof code) &&
        arch_follows_call(code + sizeof code)) {
        registers->value[ARCH_PC] = return_address - 1;
        registers->value[ARCH_SP] += ARCH_HAS_LINK_REGISTER ? 0 : sizeof return_address;
    }
}

static uint64_t stack_at(struct recording *recording, const struct wire_slot *slot, uint64_t pc,
                         uint64_t sp, const uint64_t *fp)
{
    struct registers registers = {.known = ARCH_BIT(ARCH_PC) | ARCH_BIT(ARCH_SP) |
                                           (fp != NULL ? ARCH_BIT(ARCH_FP) : 0)};
    registers.value[ARCH_PC] = pc;
    registers.value[ARCH_SP] = sp;
    registers.value[ARCH_FP] = fp != NULL ? *fp : 0;
    return stack_from_registers(recording, &registers, slot->handle);
}

/* Cuts the last word, "0x…", off the text. */
static uint64_t take_last_address(char *text)
{
    size_t at = strlen(text);
    while (at > 0 && text[at - 1] != 'x')
        at--;
    uint64_t value = 0;
    for (const char *digit = text + at; *digit >= '0'; digit++)
        value = value << 4 | (uint64_t)(*digit <= '9' ? *digit - '0' : *digit - 'a' + 10);
    text[at > 0 ? at - 1 : 0] = '\0';
    return value;
}

/* The kernel tells the stack pointer and the pc of a thread that is asleep. */
static uint64_t stack_of_sleeper(struct recording *recording, const struct wire_slot *slot)
{
    char path[64], call[CALL_TEXT_SIZE], again[CALL_TEXT_SIZE];
    struct line line = line_start(path, sizeof path);
    line_add(&line, "/proc/self/task/");
    line_add_number(&line, slot->tid);
    line_add(&line, "/syscall");
    size_t length = kernel_read_file(path, call, sizeof call);
    if (length == 0 || text_after(call, "running") != NULL)
        return 0;
    memcpy(again, call, length + 1);
    uint64_t pc = take_last_address(again), sp = take_last_address(again);
    /* In a system call the pc is past the instruction. */
    uint64_t stack = stack_at(recording, slot, pc - (call[0] != '-'), sp, NULL);
    bool has_stayed =
        kernel_read_file(path, again, sizeof again) == length && memcmp(call, again, length) == 0;
    return has_stayed ? stack : 0;
}

/* The slots hold the stacks of most waits already, and CPU samples those of running threads. */
static void send_sleepers(struct recording *recording, uint32_t own_tid)
{
    const struct wire_segment *segment = &recording->segment;
    int64_t deadline_ns = kernel_now() + LONGEST_SEARCH_NS;
    for (uint32_t i = 0; i < segment->header->slots_used && i < segment->slot_count; i++) {
        struct wire_slot slot;
        if (!wire_slot_read(&segment->slots[i], &slot) || slot.kind != WIRE_SLOT_THREAD ||
            slot.tid == own_tid || (slot.reason != WIRE_NOT_WAITING && slot.wait_stack != 0))
            continue;
        struct wire_last_stack record = {.origin.time_ns = kernel_now(), .sequence = slot.sequence};
        if (record.origin.time_ns > deadline_ns)
            return;
        record.origin.stack = slot.reason != WIRE_NOT_WAITING && slot.pc != 0
                                  ? stack_at(recording, &slot, slot.pc - 1, slot.sp, &slot.fp)
                                  : stack_of_sleeper(recording, &slot);
        if (record.origin.stack != 0)
            record_send(recording, WIRE_LAST_STACK, slot.tid, &record, sizeof record,
                        PRIORITY_VITAL);
    }
}

void crash_report(const siginfo_t *info, const struct registers *registers)
{
    struct recording *recording = recording_now();
    if (recording == NULL)
        return;
    struct registers start = *registers;
    struct wire_crash record = {.origin.time_ns = kernel_now(),
                                .address = is_fault(info) ? (uintptr_t)info->si_addr : 0,
                                .signal = info->si_signo,
                                .code = info->si_code,
                                .sender = info->si_code <= 0 ? info->si_pid : 0};
    if (info->si_signo == SIGSEGV && is_fault(info) && record.address == start.value[ARCH_PC]) {
        record.flags = WIRE_CRASH_BAD_JUMP;
        undo_call(&start);
    } else if (is_overflow(info, start.value[ARCH_SP])) {
        record.flags = WIRE_CRASH_OVERFLOW;
    }
    record.origin.stack = stack_from_registers(recording, &start, 0);
    uint32_t tid = (uint32_t)KERNEL(gettid);
    if (record_send(recording, WIRE_CRASH, tid, &record, sizeof record, PRIORITY_VITAL))
        send_sleepers(recording, tid);
    else
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}

void crash_note_child(pid_t child, int number)
{
    struct recording *recording = recording_now();
    if (recording == NULL || !fatal_is_signal(number))
        return;
    struct wire_child_crash record = {kernel_now(), child, number};
    if (!record_send(recording, WIRE_CHILD_CRASH, this_thread.tid, &record, sizeof record,
                     PRIORITY_VITAL))
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}
