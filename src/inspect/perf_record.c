#include "inspect/perf_record.h"

#include <string.h>

#include "arch/remote.h"

/* It begins a sample, and ends every other record. */
struct perf_identity {
    struct task task;
    int64_t time_ns;
    uint64_t event_id;
};

struct perf_words {
    const uint64_t *at, *end;
};

/* NULL if there are fewer. */
static const uint64_t *take(struct perf_words *words, uint64_t count)
{
    if (count > (uint64_t)(words->end - words->at))
        return NULL;
    words->at += count;
    return words->at - count;
}

static const char *take_text(const struct perf_words *words)
{
    const char *text = (const char *)words->at;
    return memchr(text, '\0', (size_t)(words->end - words->at) * 8) ? text : NULL;
}

/* The addresses that follow the marker `context`, if that comes next. */
static size_t take_context(struct perf_words *chain, uint64_t context, const uint64_t **frames)
{
    if (chain->at == chain->end || *chain->at != context)
        return 0;
    *frames = ++chain->at;
    while (chain->at < chain->end && *chain->at < PERF_CONTEXT_MAX)
        chain->at++;
    return (size_t)(chain->at - *frames);
}

static bool read_chain(struct perf_words *words, struct stack_copy *stack)
{
    const uint64_t *count = take(words, 1);
    const uint64_t *first = count ? take(words, *count) : NULL;
    if (first == NULL)
        return false;
    struct perf_words chain = {first, first + *count};
    stack->kernel_count = take_context(&chain, PERF_CONTEXT_KERNEL, &stack->kernel_frames);
    stack->linked_count = take_context(&chain, PERF_CONTEXT_USER, &stack->linked_frames);
    return true;
}

static bool read_user_state(struct perf_words *words, struct stack_copy *stack)
{
    const uint64_t *abi = take(words, 1);
    if (abi == NULL || *abi == PERF_SAMPLE_REGS_ABI_NONE)
        return abi != NULL;
    const uint64_t *values = take(words, __builtin_popcountll(arch_perf_register_mask()));
    const uint64_t *room = values ? take(words, 1) : NULL;
    if (room == NULL)
        return false;
    arch_from_perf(values, &stack->registers);
    if (*room == 0 || *abi != PERF_SAMPLE_REGS_ABI_64)
        return true;
    stack->bytes = (const uint8_t *)take(words, *room / 8);
    const uint64_t *filled = stack->bytes ? take(words, 1) : NULL;
    if (filled == NULL || *filled > *room)
        return false;
    stack->size = *filled;
    return true;
}

static bool read_mapping(struct perf_words *words, struct proc_mapping *mapping)
{
    enum { TASK, START, SIZE, OFFSET, DEVICE, INODE, GENERATION, PROTECTION, COUNT };
    const uint64_t *field = take(words, COUNT);
    if (field == NULL)
        return false;
    *mapping = (struct proc_mapping){.start = field[START],
                                     .end = field[START] + field[SIZE],
                                     .offset = field[OFFSET],
                                     .inode = field[INODE],
                                     .is_executable = true,
                                     .path = take_text(words)};
    return mapping->path != NULL && mapping->start < mapping->end;
}

static bool read_body(struct perf_event_header header, struct perf_words *words,
                      struct perf_record *record)
{
    const uint64_t *field;
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        record->what = PERF_SAMPLED;
        return read_chain(words, &record->stack) && read_user_state(words, &record->stack);
    case PERF_RECORD_MMAP2:
        record->what = PERF_MAPPED;
        return read_mapping(words, &record->mapping);
    case PERF_RECORD_COMM:
        record->what = header.misc & PERF_RECORD_MISC_COMM_EXEC ? PERF_EXECUTED : PERF_NAMED;
        if ((field = take(words, 1)) == NULL)
            return false;
        memcpy(&record->task, field, sizeof record->task); /* One thread may name another. */
        return (record->name = take_text(words)) != NULL;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->what = header.type == PERF_RECORD_FORK ? PERF_FORKED : PERF_EXITED;
        if ((field = take(words, 2)) == NULL)
            return false;
        memcpy(&record->child.pid, &field[0], sizeof(pid_t));
        memcpy(&record->child.tid, &field[1], sizeof(pid_t));
        return true;
    case PERF_RECORD_LOST:
        record->what = PERF_LOST;
        field = take(words, 2);
        record->lost = field ? field[1] : 0;
        return field != NULL;
    default:
        return false;
    }
}

bool perf_record_read(const void *bytes, size_t size, struct perf_record *record)
{
    struct perf_event_header header;
    struct perf_identity identity;
    if (size < sizeof header + sizeof identity)
        return false;
    memcpy(&header, bytes, sizeof header);
    struct perf_words words = {(const uint64_t *)bytes + 1, (const uint64_t *)bytes + size / 8};
    if (header.type == PERF_RECORD_SAMPLE)
        memcpy(&identity, take(&words, sizeof identity / 8), sizeof identity);
    else
        memcpy(&identity, words.end -= sizeof identity / 8, sizeof identity);
    *record = (struct perf_record){
        .task = identity.task, .time_ns = identity.time_ns, .event_id = identity.event_id};
    bool is_read = read_body(header, &words, record);
    record->stack.time_ns = record->time_ns;
    return is_read;
}

size_t perf_record_time_offset(struct perf_event_header header)
{
    size_t start = header.type == PERF_RECORD_SAMPLE ? sizeof header
                                                     : header.size - sizeof(struct perf_identity);
    return start + offsetof(struct perf_identity, time_ns);
}
