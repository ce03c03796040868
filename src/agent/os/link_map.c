/* Signal-safe. */
#include "agent/os/link_map.h"

#include "agent/os/dynamic.h"
#include "agent/os/text.h"
#include "wire/attach.h"

static const struct link_map *last_at_start, *attached_agent;
static const struct link_map *_Atomic late_threads;

const struct link_map *link_map_after(const struct link_map *object)
{
    return object == last_at_start ? late_threads : object == late_threads ? NULL : object->l_next;
}

bool link_map_is_attached(void)
{
    return attached_agent != NULL;
}

bool link_map_was_at_start(const struct link_map *object)
{
    const struct link_map *each = libc_loader()->r_map;
    while (each != NULL && each != object)
        each = link_map_after(each);
    return each != NULL;
}

/* The loader's list begins with objects that the program started with, the loader among them.
 * Those after it may have come by dlopen. */
bool link_map_is_lasting(const struct link_map *object)
{
    const struct r_debug *loader = libc_loader();
    const struct link_map *each = loader->r_map;
    while (each != NULL && each != object && (each->l_addr != loader->r_ldbase || !each->l_prev))
        each = each->l_next;
    return each == object;
}

/* musl unlinks an object again if its loading fails, and does so before it is consistent. */
static bool is_settled(const struct link_map *before, const struct link_map *object)
{
    return __atomic_load_n(&libc_loader()->r_state, __ATOMIC_ACQUIRE) == RT_CONSISTENT &&
           __atomic_load_n(&before->l_next, __ATOMIC_ACQUIRE) == object;
}

const struct link_map *link_map_last_loaded(void)
{
    static const struct link_map *_Atomic settled;
    const struct link_map *last = settled != NULL ? settled : libc_loader()->r_map, *next;
    while ((next = __atomic_load_n(&last->l_next, __ATOMIC_ACQUIRE)) != NULL &&
           (!libc_is_musl() || is_settled(last, next)))
        last = next;
    if (libc_is_musl() && last != settled)
        settled = last;
    return last;
}

bool link_map_has_grown(void)
{
    return last_at_start != NULL && last_at_start->l_next != NULL;
}

static void *find_in(const struct link_map *object, const char *name)
{
    struct dynamic tables = dynamic_of(object);
    const Elf64_Sym *symbol = dynamic_find(&tables, name, dynamic_hash(name));
    if (symbol == NULL)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

const struct link_map *link_map_of_agent(void)
{
    const struct link_map *object = attached_agent != NULL ? attached_agent : libc_loader()->r_map;
    while (object != NULL && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

void link_map_freeze(void)
{
    const struct link_map *own = link_map_of_agent(), *object = libc_loader()->r_map;
    if (own != NULL && text_after(own->l_name, WIRE_ATTACH_PREFIX) != NULL)
        attached_agent = own;
    /* In a running program, what follows glibc and its loader may have come by dlopen. */
    const struct link_map *last = attached_agent != NULL ? own->l_prev : link_map_last_loaded();
    for (int awaited = 2; object != last; object = object->l_next) {
        if (attached_agent != NULL && !libc_is_musl())
            awaited -= object->l_addr == libc_loader()->r_ldbase ||
                       find_in(object, libc_own_name()) != NULL;
        if (awaited == 0)
            break;
    }
    last_at_start = object;
    if (attached_agent != NULL)
        link_map_add_threads();
}

bool link_map_add_threads(void)
{
    static const char name[] = "__pthread_initialize_minimal";
    if (libc_is_current() || libc_is_musl() || late_threads != NULL)
        return false;
    for (const struct link_map *object = last_at_start; (object = object->l_next) != NULL;)
        if (find_in(object, name) != NULL)
            late_threads = object;
    return late_threads != NULL;
}

char *link_map_loader_state(size_t *size)
{
    static const char name[] = "_rtld_global";
    const struct link_map *object = libc_loader()->r_map;
    for (; object != NULL; object = link_map_after(object)) {
        struct dynamic tables = dynamic_of(object);
        const Elf64_Sym *state = dynamic_find(&tables, name, dynamic_hash(name));
        if (state != NULL) {
            *size = state->st_size;
            return (char *)(object->l_addr + state->st_value);
        }
    }
    *size = 0;
    return NULL;
}

/* Calls go on to the objects after this. An attached agent acts as if it had been preloaded. */
static const struct link_map *before_real(void)
{
    return attached_agent != NULL ? libc_loader()->r_map : link_map_of_agent();
}

/* The first definition from `object` on, stopping before `end`. */
static void *find_from(const struct link_map *object, const struct link_map *end, const char *name)
{
    void *found = NULL;
    for (; object != NULL && object != end && found == NULL; object = link_map_after(object))
        found = find_in(object, name);
    return found;
}

void *link_map_find_real(const char *name)
{
    const struct link_map *own = before_real();
    void *found = own != NULL ? find_from(link_map_after(own), NULL, name) : NULL;
    /* An agent that was loaded late has libc before it. */
    return found != NULL || calls_reach_agent(libc_own_name())
               ? found
               : find_from(libc_loader()->r_map->l_next, own, name);
}

void *link_map_find_old(const char *name)
{
    const struct link_map *object = before_real();
    while ((object = link_map_after(object)) != NULL) {
        struct dynamic tables = dynamic_of(object);
        tables.wants_old = true;
        const Elf64_Sym *symbol = dynamic_find(&tables, name, dynamic_hash(name));
        if (symbol != NULL)
            return (void *)(object->l_addr + symbol->st_value);
    }
    return NULL;
}

bool calls_reach_agent(const char *name)
{
    const struct link_map *own =
        attached_agent ? libc_loader()->r_map->l_next : link_map_of_agent();
    return own != NULL && find_from(libc_loader()->r_map, own, name) == NULL;
}

bool calls_go_on_to(const char *name, const char *library)
{
    if (!calls_reach_agent(name))
        return false;
    const struct link_map *object = link_map_after(before_real());
    while (object != NULL && find_in(object, name) == NULL)
        object = link_map_after(object);
    const char *slash = object != NULL ? strrchr(object->l_name, '/') : NULL;
    return slash != NULL && text_after(slash + 1, library) != NULL;
}

void *vdso_function(const char *name)
{
    uintptr_t base = kernel_vdso_address();
    for (const struct link_map *object = libc_loader()->r_map; base && object;
         object = link_map_after(object))
        if (object->l_addr == base)
            return find_in(object, name);
    return NULL;
}

const char *link_map_agent_path(void)
{
    const struct link_map *own = link_map_of_agent();
    if (attached_agent != NULL)
        return own->l_name + sizeof WIRE_ATTACH_PREFIX - sizeof "/";
    return own != NULL ? own->l_name : "";
}
