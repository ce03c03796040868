/* Finds the runtimes of a process, and gives each frame to its own. Signal-safe. */
#include "arch/generated.h"
#include "unwind/generated/gdb.h"
#include "unwind/generated/hotspot.h"
#include "unwind/generated/v8.h"

enum {
    SMALLEST_V8 = 8 << 20, /* Its own generated code is in its file, and has no rules. */
    FIRST_PAUSE_NS = 10000000,
    MOST_DOUBLINGS = 7,
    TABLES_REACH = 1 << 28,
};

void generated_add_descriptor(struct generated_runtimes *runtimes, uintptr_t descriptor)
{
    for (int i = 0; i < GENERATED_DESCRIPTORS && descriptor != 0; i++) {
        uintptr_t known = runtimes->descriptors[i];
        if (known == 0 &&
            atomic_compare_exchange_strong(&runtimes->descriptors[i], &known, descriptor))
            return;
        if (known == descriptor)
            return;
    }
}

/* A runtime may be loaded at any time, so the search is repeated, ever less often. */
static void search(struct generated_walk *walk, bool in_module)
{
    struct generated_runtimes *runtimes = walk->runtimes;
    int64_t due_ns = runtimes->next_search_ns;
    if (walk->now_ns < due_ns || (in_module && runtimes->has_searched_for_module) ||
        !atomic_compare_exchange_strong(&runtimes->next_search_ns, &due_ns, INT64_MAX))
        return;
    runtimes->has_searched_for_module |= in_module;
    for (struct exports object = {0}; exports_next(walk, &object);) {
        generated_add_descriptor(runtimes, exports_find(&object, "", GENERATED_GDB_DESCRIPTOR));
        if (runtimes->hotspot_state == RUNTIME_UNSEEN)
            runtimes->hotspot_state = hotspot_read_layout(walk, &object);
        if (runtimes->v8_state == RUNTIME_UNSEEN)
            runtimes->v8_state = v8_read_layout(walk, &object);
    }
    reader_start(walk);
    runtimes->searches += runtimes->searches < MOST_DOUBLINGS;
    runtimes->next_search_ns =
        in_module ? due_ns : walk->now_ns + ((int64_t)FIRST_PAUSE_NS << runtimes->searches);
}

struct cfi_tables generated_tables(uintptr_t first_entry, struct memory *memory)
{
    struct span bounds = {first_entry > TABLES_REACH ? first_entry - TABLES_REACH : 0,
                          first_entry + TABLES_REACH};
    return (struct cfi_tables){0, {first_entry, bounds.end}, bounds, memory};
}

static bool follow_rules(struct generated_walk *walk, struct unwind *unwind, uintptr_t first_entry,
                         uintptr_t address)
{
    struct cfi_tables tables = generated_tables(first_entry, &walk->memory);
    struct evaluation *evaluation = &unwind->evaluation;
    evaluation->frame = &unwind->rules;
    evaluation->memory = &unwind->memory;
    evaluation->callee = &unwind->registers;
    if (first_entry == 0 || !cfi_find(&tables, address, &unwind->rules) ||
        !evaluate_frame(evaluation) ||
        evaluation->caller.value[ARCH_SP] <= unwind->registers.value[ARCH_SP])
        return false;
    unwind->registers = evaluation->caller;
    unwind->is_exact = false;
    return true;
}

/* The top of a frame may hold a return address that an earlier call has left there. */
static bool may_have_frame(struct generated_walk *walk, const struct unwind *unwind)
{
    uintptr_t pc = unwind->registers.value[ARCH_PC];
    uint8_t code[GENERATED_WINDOW_SIZE] = {0};
    reader_bytes(walk, pc, code, sizeof code);
    enum arch_frame_hint hint = arch_frame_hint(code, sizeof code);
    return hint == ARCH_HINT_FRAME || (hint == ARCH_HINT_NONE && reader_has_fp(unwind));
}

/* A leaf routine that has pushed nothing, and was called from a file. */
static bool return_at_once(struct generated_walk *walk, struct unwind *unwind)
{
    const uint64_t *value = unwind->registers.value;
    uint64_t pc = reader_fresh_return(unwind);
    uint8_t code[ARCH_CALL_SIZE];
    if (!unwind->is_exact || !(unwind->registers.known & ARCH_BIT(ARCH_FP)) ||
        !unwind_read_code(unwind, pc - sizeof code, code, sizeof code) ||
        !arch_follows_indirect_call(code + sizeof code) || may_have_frame(walk, unwind))
        return false;
    reader_go_to(unwind, pc, value[ARCH_SP] + READER_CALL_BYTES, value[ARCH_FP]);
    return true;
}

/* Code that is registered, or of which nothing is known. */
static enum unwind_crossing cross_other(struct generated_walk *walk, struct unwind *unwind,
                                        uintptr_t address)
{
    struct gdb_code listed = gdb_find(walk, address);
    uintptr_t registered = walk->host->find_registered ? walk->host->find_registered(address) : 0;
    walk->has_addresses |= listed.id == 0;
    if (follow_rules(walk, unwind, registered, address) ||
        follow_rules(walk, unwind, listed.tables, address) || return_at_once(walk, unwind)) {
        reader_add_frame(unwind, listed.id != 0 ? listed.id : address & UNWIND_ADDRESS_MASK);
        return UNWIND_CROSSED;
    }
    if (listed.id == 0)
        return UNWIND_DECLINED;
    reader_add_frame(unwind, listed.id);
    return reader_has_fp(unwind) ? reader_follow_record(unwind, unwind->registers.value[ARCH_FP])
                                 : UNWIND_LOST;
}

enum unwind_crossing generated_cross(struct unwind *unwind, uintptr_t address, bool in_module)
{
    struct generated_walk *walk = unwind->cross_argument;
    if (in_module && unwind->module.range.end - unwind->module.range.start < SMALLEST_V8 &&
        (walk->host->has_v8 == NULL || !walk->host->has_v8(walk)))
        return UNWIND_DECLINED;
    if (walk->phase == GENERATED_UNBEGUN) {
        walk->phase = walk->host->begin(walk) ? GENERATED_BEGUN : GENERATED_REFUSED;
        reader_start(walk);
    }
    if (walk->phase == GENERATED_REFUSED) {
        walk->has_addresses |= !in_module;
        return UNWIND_DECLINED;
    }
    const struct generated_runtimes *runtimes = walk->runtimes;
    enum unwind_crossing crossing = UNWIND_DECLINED;
    if (!unwind->has_guessed && runtimes->hotspot_state == RUNTIME_UNSEEN &&
        runtimes->v8_state == RUNTIME_UNSEEN)
        search(walk, in_module);
    if (runtimes->hotspot_state == RUNTIME_READABLE && !in_module)
        crossing = hotspot_cross(walk, unwind, address);
    if (runtimes->v8_state == RUNTIME_READABLE && crossing == UNWIND_DECLINED)
        crossing = v8_cross(walk, unwind, address, in_module);
    return crossing == UNWIND_DECLINED && !in_module ? cross_other(walk, unwind, address)
                                                     : crossing;
}
