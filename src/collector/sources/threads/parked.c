#include "collector/sources/threads/parked.h"

#include <errno.h>
#include <string.h>

#include "base/proc.h"

enum { PAGE = 4096 };

/* The page of the stack that was read last. */
struct window {
    const struct thread_state *thread;
    uint64_t start;
    char bytes[PAGE];
};

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    struct window *window = context;
    uint64_t start = address & ~(uint64_t)(PAGE - 1);
    if (start == 0 || address - start > PAGE - sizeof *word)
        return false;
    if (start != window->start) {
        bool was_read = proc_read_memory((pid_t)window->thread->tid, start, window->bytes, PAGE);
        window->start = was_read ? start : 0;
        if (!was_read) {
            window->thread->process->threads->is_denied |= errno == EPERM || errno == ENOSYS;
            return false;
        }
    }
    memcpy(word, window->bytes + (address - start), sizeof *word);
    return true;
}

static bool is_agent(const struct symbol_object *object)
{
    return strncmp(basename(symbol_object_path(object)), "libsonde.so", 11) == 0;
}

void parked_unwind(const struct thread_state *thread, struct unwind_state state,
                   struct parked_stack *stack)
{
    struct window window = {.thread = thread};
    enum unwind_result result = UNWIND_CALLER;
    size_t certain = 0;
    stack->count = 0;
    for (size_t steps = 0; steps < WIRE_MAX_FRAMES && result == UNWIND_CALLER; steps++) {
        uint64_t pc = state.registers[REGISTER_PC] - !state.was_interrupted;
        const struct process_object *object = process_threads_find_object(thread->process, pc);
        struct symbol_object *symbols =
            object ? dictionary_module(thread->process->dictionary, object->module).symbols : NULL;
        if (symbols == NULL) {
            stack->frames[stack->count++] = WIRE_FRAME(0, pc);
            certain += !state.is_inferred;
            break;
        }
        if (!is_agent(symbols))
            stack->frames[stack->count++] = WIRE_FRAME(object->module, pc - object->bias);
        if (!state.is_inferred)
            certain = stack->count;
        result = symbol_unwind(symbols, pc - object->bias, &state,
                               (struct unwind_memory){read_word, &window});
    }
    if (result != UNWIND_ROOT || stack->count == 0) {
        stack->frames[certain] = DICTIONARY_TRUNCATED_FRAME;
        stack->count = certain + 1;
    }
}
