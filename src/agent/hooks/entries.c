#include "agent/hooks/entries.h"

#include <linux/futex.h>

#include "agent/core/define_object.h"
#include "agent/os/dynamic.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/link_map.h"
#include "agent/os/object_write.h"
#include "agent/os/text.h"
#include "agent/samplers/heap.h"
#include "agent/start/lifecycle.h"

enum { IMPORTS_MADVISE = 1, IMPORTS_KEYS = 2, IMPORTS_OWN_CALL = 4 };

static unsigned classify_import(const char *name)
{
    if (strcmp(name, "madvise") == 0)
        return IMPORTS_MADVISE;
    if (strcmp(name, "pthread_key_create") == 0)
        return IMPORTS_KEYS;
    bool is_own = text_after(name, "mi_") != NULL || text_after(name, "tc_") != NULL ||
                  strcmp(name, "mallocx") == 0 || strcmp(name, "xallocx") == 0;
    return is_own ? IMPORTS_OWN_CALL : 0;
}

static unsigned imports_of(const struct link_map *map)
{
    struct dynamic tables = dynamic_of(map);
    const struct relocations both[] = {tables.call_relocations, tables.data_relocations};
    unsigned found = 0;
    for (size_t i = 0; i < 2 && tables.symbols != NULL && tables.names != NULL; i++) {
        for (const Elf64_Rela *entry = both[i].start; entry < both[i].end; entry++) {
            const Elf64_Sym *symbol = &tables.symbols[ELF64_R_SYM(entry->r_info)];
            const char *name = tables.names + symbol->st_name;
            if (symbol->st_shndx == SHN_UNDEF && *name != '_' && *name != '\0')
                found |= classify_import(name);
        }
    }
    return found;
}

/* Only the files have the names. But each allocator has a cache for each thread, is told when a
 * thread ends, and gives pages back; and few other objects do all three. */
static bool may_hold_allocator(const struct link_map *map)
{
    size_t count = 0;
    const Elf64_Phdr *segment = segments_of(map, &count);
    while (count > 0 && segment[count - 1].p_type != PT_TLS)
        count--;
    return count > 0 && map->l_ld != _DYNAMIC &&
           (~imports_of(map) & (IMPORTS_MADVISE | IMPORTS_KEYS)) == 0;
}

static bool defines_malloc(const struct link_map *map)
{
    struct dynamic tables = dynamic_of(map);
    return dynamic_find(&tables, "malloc", dynamic_hash("malloc")) != NULL;
}

static bool send_record(struct recording *recording, const struct object *object,
                        struct wire_allocator record)
{
    record.time_ns = kernel_now();
    record.object = object->index;
    return define_object(recording, object, PRIORITY_VITAL) &&
           record_send(recording, WIRE_ALLOCATOR, this_thread.tid, &record, sizeof record,
                       PRIORITY_VITAL);
}

void entries_report(uintptr_t address, uint32_t outcome)
{
    struct recording *recording = recording_now();
    struct object object;
    if (recording != NULL && object_find(address, &object) &&
        !send_record(recording, &object, (struct wire_allocator){.outcome = outcome}))
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}

/* Pauses are counted, not timed, so that stopping the whole job loses nothing. A collector that
 * shows no sign of life is waited for once. */
static bool await_answer(struct recording *recording, uint32_t serial)
{
    enum { PAUSES_PER_SECOND = 20, MAX_STILL = WIRE_STALL_TIMEOUT_S * PAUSES_PER_SECOND };
    const struct timespec pause = {.tv_nsec = SECOND_NS / PAUSES_PER_SECOND};
    struct wire_header *header = recording->segment.header;
    struct wire_plan_area *area = recording->segment.plans;
    uint32_t beat = header->heartbeat, answered;
    int left = (rates.heap_rate == 1 ? 12 : 2) * MAX_STILL;
    for (int still = 0; (answered = area->answered) != serial; left--) {
        if (still == MAX_STILL)
            recording->stalled_heartbeat = beat + 1;
        if (left == 0 || header->closed || recording->stalled_heartbeat == beat + 1)
            return false;
        recording_ring_doorbell(recording);
        KERNEL(futex, &area->answered, FUTEX_WAIT, answered, &pause);
        uint32_t latest = header->heartbeat;
        still = latest == beat ? still + 1 : 0;
        beat = latest;
    }
    return true;
}

uintptr_t entries_real_address(enum hook hook)
{
    if (!link_map_is_attached())
        return (uintptr_t)link_map_find_real(hook_name(hook));
    return patches_origin((uintptr_t)real_function_look_up(hook));
}

/* A wrapper has looked at the call already, so it goes past the hook. */
static void bypass_hooks(const struct patched_object *patched)
{
    static const enum hook hooks[] = {HOOK_malloc, HOOK_free, HOOK_calloc, HOOK_realloc};
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
        uintptr_t real = entries_real_address(hooks[i]);
        for (const struct patched_entry *entry = patched->entries;
             entry < patched->entries + patched->count; entry++)
            if (entry->is_linked && real == patched->bias + entry->patch.function)
                __atomic_store_n(&real_functions[hooks[i]], entry->original, __ATOMIC_RELAXED);
    }
}

/* Returns plan_outcome bits. */
static uint32_t apply_plan(const struct object *object, const struct wire_plan *plan, size_t size)
{
    struct patched_object *patched = patches_of(object);
    if (patched == NULL && plan->count == 0)
        return plan->outcome;
    if (patched == NULL)
        patched = patches_prepare(object, plan, size, sampled_blocks_filter, entry_gate);
    if (patched == NULL)
        return plan->outcome | PLAN_FORBIDDEN;
    uint32_t failures = patches_apply(patched);
    bypass_hooks(patched);
    return patched->outcome | failures | (failures & PLAN_FORBIDDEN ? 0 : PLAN_HOOKED);
}

static uint32_t ask_and_apply(struct recording *recording, const struct object *object,
                              uint32_t flags)
{
    struct wire_plan_area *area = recording->segment.plans;
    if (area == NULL)
        return 0;
    static uint32_t serial;
    area->asked = ++serial;
    flags |= *libc_is_alone && object->file->info.is_lasting ? 0 : WIRE_ASK_OTHERS_RUN;
    if (!send_record(recording, object,
                     (struct wire_allocator){.serial = serial, .flags = flags}) ||
        !await_answer(recording, serial))
        return PLAN_LATE;
    return apply_plan(object, (const struct wire_plan *)area->plans,
                      WIRE_PLAN_AREA_SIZE - sizeof *area);
}

static bool is_wrapped(const struct object *object)
{
    return calls_reach_agent("malloc") &&
           span_holds(object->file->info.extent, entries_real_address(HOOK_malloc), 1);
}

static bool sees_frees(uint32_t outcome)
{
    return (outcome & (PLAN_HOOKED | PLAN_MISSES_FREES | PLAN_CODE_CHANGED)) == PLAN_HOOKED;
}

/* Returns plan_outcome bits. An object that the wrappers see stays as well seen if this fails,
 * unless it `is_exposed`. */
static uint32_t hook_object(uintptr_t address, bool is_exposed)
{
    struct object object;
    if (recording_now() == NULL || rates.heap_rate == 0 || !object_find(address, &object))
        return 0;
    int saved_errno = errno;
    lifecycle_lock();
    struct recording *recording = recording_now();
    const struct patched_object *patched = patches_of(&object);
    bool wrapped = is_wrapped(&object), is_quiet = wrapped && !is_exposed;
    uint32_t outcome = 0;
    if (patched != NULL)
        outcome = patched->outcome | PLAN_HOOKED | (patched->sees_frees ? 0 : PLAN_MISSES_FREES);
    else if (recording != NULL && !(wrapped && heap_frees_are_unseen))
        outcome = ask_and_apply(recording, &object, is_quiet ? WIRE_ASK_IS_WRAPPED : 0);
    if (wrapped && is_exposed && !sees_frees(outcome)) {
        heap_frees_are_unseen = true;
        outcome |= PLAN_FREED_UNSEEN | PLAN_EXPOSED;
    }
    if (!is_quiet)
        entries_report(address, outcome);
    lifecycle_unlock();
    errno = saved_errno;
    return outcome;
}

/* The wrappers cover a shared allocator's standard names at less cost. */
static bool needs_hooks(const struct link_map *map)
{
    if (!may_hold_allocator(map))
        return false;
    struct object object;
    if (!defines_malloc(map) || !object_find((uintptr_t)map->l_ld, &object) || !is_wrapped(&object))
        return true;
    for (const struct link_map *other = libc_loader()->r_map; other; other = link_map_after(other))
        if (imports_of(other) & IMPORTS_OWN_CALL)
            return true;
    return false;
}

bool entries_hook_at_start(void)
{
    if (recording_now() == NULL || rates.heap_rate == 0)
        return false;
    bool is_seen = calls_reach_agent("malloc"), is_hidden = !is_seen;
    for (const struct link_map *map = libc_loader()->r_map; map != NULL;
         map = link_map_after(map)) {
        bool has_first_malloc = is_hidden && defines_malloc(map);
        is_hidden &= !has_first_malloc;
        if (!has_first_malloc && !needs_hooks(map))
            continue;
        uint32_t outcome = hook_object((uintptr_t)map->l_ld, false);
        if (has_first_malloc && outcome & PLAN_HOOKED) {
            entries_report((uintptr_t)libc_loader()->r_map->l_ld, PLAN_HOOKED);
            is_seen = true;
        }
    }
    return is_seen;
}

void entries_hook_library(const struct link_map *map)
{
    if (recording_now() == NULL)
        return;
    if (may_hold_allocator(map))
        hook_object((uintptr_t)map->l_ld, false);
    if (!calls_go_on_to("malloc", "libc.so.") && !calls_go_on_to("malloc", "ld-musl-") &&
        imports_of(map) & IMPORTS_OWN_CALL)
        hook_object(entries_real_address(HOOK_malloc), false);
}

void entries_hook_exposed(uintptr_t address)
{
    /* A program may look a function up for each call. */
    static _Atomic uint64_t last;
    struct object object;
    const struct recording *recording = recording_now();
    if (recording == NULL || !object_find(address, &object) ||
        (object.file->info.role != OBJECT_LIBRARY && object.file->info.role != OBJECT_MUSL))
        return;
    uint64_t key = (uint64_t)recording->epoch << 32 | object.serial;
    if (last != key)
        hook_object(address, true);
    last = key;
}

/* The first plan if `plan` is NULL. NULL after the last. */
static struct wire_plan *next_plan(const struct wire_plan_area *area, const struct wire_plan *plan)
{
    const char *at = plan != NULL ? (const char *)plan + plan->size : (const char *)area->plans;
    size_t left = (size_t)((const char *)area + WIRE_PLAN_AREA_SIZE - at);
    struct wire_plan *next = (struct wire_plan *)at;
    return left >= sizeof *next && next->size >= sizeof *next && next->size <= left ? next : NULL;
}

/* Pointers to free that were copied before attaching, and libc's own calls, pass no wrapper. */
void entries_hook_planned(struct wire_plan_area *area)
{
    bool is_attached = link_map_is_attached(), is_covered = !calls_reach_agent("malloc");
    for (struct wire_plan *plan = NULL; (plan = next_plan(area, plan)) != NULL;) {
        struct object object;
        bool is_found = object_find(plan->address, &object);
        bool wrapped = is_found && is_wrapped(&object);
        if (!is_found || (wrapped && !is_attached)) {
            plan->outcome = 0;
            continue;
        }
        plan->outcome = apply_plan(&object, plan, plan->size);
        is_covered |= wrapped && sees_frees(plan->outcome);
    }
    if (is_attached)
        heap_frees_are_unseen = !is_covered;
}

void entries_report_planned(const struct wire_plan_area *area)
{
    for (const struct wire_plan *plan = NULL; (plan = next_plan(area, plan)) != NULL;)
        if (plan->outcome != 0)
            entries_report(plan->address, plan->outcome);
    if (heap_frees_are_unseen)
        entries_report(entries_real_address(HOOK_malloc), PLAN_FREED_UNSEEN | PLAN_EXPOSED);
}
