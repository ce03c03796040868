/* processes.c: what collector.h tells about the live processes. */
#include <string.h>

#include "base/proc.h"
#include "collector/state.h"

/* The line is "PID (NAME) STATE PARENT …", and the name may hold anything. */
static pid_t parent_of(pid_t pid)
{
    struct buffer text = {0};
    const char *rest = proc_read_file(pid, "stat", &text) ? strrchr(buffer_text(&text), ')') : NULL;
    pid_t parent = rest != NULL && strlen(rest) > 4 ? (pid_t)strtol(rest + 4, NULL, 10) : 0;
    buffer_free(&text);
    return parent;
}

void collector_list_processes(struct collector *collector, struct collector_processes *list)
{
    collector_lock(collector);
    collector_drain(collector);
    FEED_EACH (feed, collector) {
        struct process *process = &feed->process;
        struct buffer *arguments = &process->arguments;
        VEC_PUSH(&list->all,
                 {.pid = process->pid,
                  .age_ns = clock_ns(CLOCK_MONOTONIC) - process->start_ns,
                  .name = catalog_text(collector->catalog, process->name),
                  .executable =
                      arena_copy(&list->storage, process->executable, strlen(process->executable)),
                  .arguments = arena_copy(&list->storage, buffer_text(arguments), arguments->size),
                  .arguments_size = arguments->size});
    }
    collector_unlock(collector);
    VEC_EACH (process, &list->all)
        process->parent = parent_of(process->pid);
}

void collector_processes_free(struct collector_processes *list)
{
    VEC_FREE(&list->all);
    arena_free(&list->storage);
}

/* A fork may have loaded a library of its own. */
static uint64_t locate_in_family(struct collector *collector, const struct process *chosen,
                                 uint64_t address)
{
    uint64_t frame = process_locate(chosen, address);
    FEED_EACH (feed, collector)
        if (WIRE_FRAME_OBJECT(frame) == 0 && feed->process.family == chosen->family)
            frame = process_locate(&feed->process, address);
    return frame;
}

void collector_name_addresses(struct collector *collector, pid_t pid, const uint64_t *addresses,
                              size_t count, const char **names)
{
    enum { BATCH = 256 };
    bool has_scanned = false;
    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t frames[BATCH] = {0};
        size_t size = count - first < BATCH ? count - first : BATCH;
        collector_lock(collector);
        collector_drain(collector);
        struct process *chosen = pid ? collector_find_process(collector, pid) : collector->oldest;
        for (size_t i = 0; chosen != NULL && i < size; i++) {
            if (!has_scanned &&
                WIRE_FRAME_OBJECT(process_locate(chosen, addresses[first + i])) == 0) {
                process_scan_objects(chosen);
                has_scanned = true;
            }
            frames[i] = locate_in_family(collector, chosen, addresses[first + i]);
        }
        collector_unlock(collector);

        for (size_t i = 0; i < size; i++) {
            struct catalog_module module =
                catalog_module(collector->catalog, WIRE_FRAME_OBJECT(frames[i]));
            uint64_t address = WIRE_FRAME_ADDRESS(frames[i]);
            names[first + i] = NULL;
            if (address >= module.text_start && address < module.text_end) {
                struct symbol_chain chain = symbol_lookup(module.symbols, address);
                names[first + i] = chain.frames[chain.count - 1].name;
            }
        }
    }
}
