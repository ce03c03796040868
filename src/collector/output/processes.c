/* processes.c: what queries.h tells about the live processes. */
#include <string.h>

#include "base/proc.h"
#include "collector/output/queries.h"

/* The line is "PID (NAME) STATE PARENT …", and the name may hold anything. */
static pid_t parent_of(pid_t pid)
{
    struct buffer text = {0};
    const char *rest = proc_read_file(pid, "stat", &text) ? strrchr(buffer_text(&text), ')') : NULL;
    pid_t parent = rest != NULL && strlen(rest) > 4 ? (pid_t)strtol(rest + 4, NULL, 10) : 0;
    buffer_free(&text);
    return parent;
}

void query_list_processes(struct sources *sources, struct process_listing *list)
{
    struct store *store = sources->store;
    store_sync(store);
    store_lock(store);
    PROCESS_EACH (process, store) {
        struct buffer *arguments = &process->arguments;
        VEC_PUSH(&list->all,
                 {.pid = process->pid,
                  .age_ns = clock_ns(CLOCK_MONOTONIC) - process->start_ns,
                  .name = dictionary_text(store->dictionary, process->name),
                  .executable =
                      arena_copy(&list->storage, process->executable, strlen(process->executable)),
                  .arguments = arena_copy(&list->storage, buffer_text(arguments), arguments->size),
                  .arguments_size = arguments->size});
    }
    store_unlock(store);
    VEC_EACH (process, &list->all)
        process->parent = parent_of(process->pid);
}

void process_listing_free(struct process_listing *list)
{
    VEC_FREE(&list->all);
    arena_free(&list->storage);
}

/* A fork may have loaded a library of its own. */
static uint64_t locate_in_family(struct store *store, const struct process *chosen,
                                 uint64_t address)
{
    uint64_t frame = process_locate(chosen, address);
    PROCESS_EACH (process, store)
        if (WIRE_FRAME_OBJECT(frame) == 0 && process->family == chosen->family)
            frame = process_locate(process, address);
    return frame;
}

/* With `may_scan`, returns the process, held, if one of the addresses is in no object known of it.
 */
static struct process *locate_all(struct store *store, pid_t pid, const uint64_t *addresses,
                                  size_t count, uint64_t *frames, bool may_scan)
{
    bool lacks_object = false;
    store_lock(store);
    struct process *chosen = store_find_process(store, pid);
    for (size_t i = 0; chosen != NULL && i < count; i++) {
        lacks_object |= WIRE_FRAME_OBJECT(process_locate(chosen, addresses[i])) == 0;
        frames[i] = locate_in_family(store, chosen, addresses[i]);
    }
    struct process *lacking = lacks_object && may_scan ? process_hold(chosen) : NULL;
    store_unlock(store);
    return lacking;
}

void query_name_addresses(struct sources *sources, pid_t pid, const uint64_t *addresses,
                          size_t count, const char **names)
{
    enum { BATCH = 256 };
    struct store *store = sources->store;
    bool has_scanned = false;
    sources_sync(sources);
    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t frames[BATCH] = {0};
        size_t size = count - first < BATCH ? count - first : BATCH;
        struct process *lacking;
        while ((lacking = locate_all(store, pid, addresses + first, size, frames, !has_scanned))) {
            files_scan_objects(store, lacking);
            process_release(lacking);
            has_scanned = true;
        }
        for (size_t i = 0; i < size; i++) {
            struct dictionary_module module =
                dictionary_module(store->dictionary, WIRE_FRAME_OBJECT(frames[i]));
            uint64_t address = WIRE_FRAME_ADDRESS(frames[i]);
            names[first + i] = NULL;
            if (address >= module.text_start && address < module.text_end) {
                struct symbol_chain chain = symbol_lookup(module.symbols, address);
                names[first + i] = chain.frames[chain.count - 1].name;
            }
        }
    }
}
