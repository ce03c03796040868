#include "inspect/inject/image.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "arch/remote.h"
#include "base/text.h"
#include "symbols/elf_module/elf_module.h"

enum { SEARCHED_SIZE = 16384 };

enum image_role { ROLE_PLAIN, ROLE_LIBC, ROLE_LOADER, ROLE_AGENT, ROLE_ALLOCATOR, ROLE_HAS_MALLOC };

/* An executable mapping that a stack has passed through. A frame's id is one more than its index.
 */
struct image_object {
    struct remote_module module;
    enum image_role role;
    bool is_opened;
};

struct judgement {
    struct image *image;
    bool is_held, lacks_file, has_agent;
};

static bool has_name(const struct proc_mapping *mapping, const char *start)
{
    return text_starts_with(basename(mapping->path), start);
}

/* It is its own loader. */
static bool is_musl(const struct proc_mapping *mapping)
{
    return has_name(mapping, "ld-musl-") || strcmp(basename(mapping->path), "libc.so") == 0 ||
           strcmp(basename(mapping->path), "libc.so (deleted)") == 0;
}

static bool is_libc(const struct proc_mapping *mapping)
{
    return has_name(mapping, "libc.so.6") || has_name(mapping, "libc-2.") || is_musl(mapping);
}

/* Before 2.34, glibc was several libraries. */
static bool is_part_of_libc(const struct proc_mapping *mapping)
{
    static const char *const names[] = {"libpthread.so.", "libpthread-2.", "libdl.so.",
                                        "libdl-2.",       "librt.so.",     "librt-2."};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (has_name(mapping, names[i]))
            return true;
    return is_libc(mapping);
}

static bool is_loader(const struct proc_mapping *mapping)
{
    return has_name(mapping, "ld-linux") || has_name(mapping, "ld-2.");
}

static uint64_t find_export(const struct image_object *object, const char *name, uint64_t *size)
{
    uint64_t address, ignored;
    return elf_module_find_export(object->module.symbols, name, &address, size ? size : &ignored)
               ? object->module.bias + address
               : 0;
}

static enum image_role role_of(const struct image_object *object,
                               const struct proc_mapping *mapping)
{
    if (is_part_of_libc(mapping) || is_loader(mapping))
        return is_loader(mapping) ? ROLE_LOADER : ROLE_LIBC;
    if (has_name(mapping, "libsonde.so"))
        return ROLE_AGENT;
    if (find_export(object, "malloc", NULL) == 0)
        return ROLE_PLAIN;
    if (has_name(mapping, "lib") && strstr(basename(mapping->path), "alloc") != NULL)
        return ROLE_ALLOCATOR;
    symbol_lookup(object->module.symbols, mapping->start - object->module.bias); /* Reads names. */
    return ROLE_HAS_MALLOC;
}

static void open_object(struct image *image, struct image_object *object)
{
    const struct proc_mapping *mapping = proc_map_find(&image->map, object->module.range.start);
    object->is_opened = true;
    if (mapping == NULL)
        return;
    struct symbol_source source = {mapping->path, .pid = image->pid, .mapped_at = mapping->start};
    struct symbol_module *symbols = symbolizer_open(image->symbolizer, &source);
    if (!symbols->is_open || !elf_module_find_bias(symbols, mapping->start, mapping->end,
                                                   mapping->offset, &object->module.bias))
        return;
    object->module.symbols = symbols;
    object->role = role_of(object, mapping);
}

/* The pointer lasts until the next call. */
static struct image_object *object_at(struct image *image, uint64_t address)
{
    VEC_EACH (object, &image->objects)
        if (span_holds(object->module.range, address, 1))
            return object;
    const struct proc_mapping *mapping = proc_map_find(&image->map, address);
    if (mapping == NULL || !mapping->is_executable || mapping->path[0] == '\0')
        return NULL;
    struct span range = {mapping->start, mapping->end};
    uint32_t id = (uint32_t)image->objects.count + 1;
    VEC_PUSH(&image->objects, {.module = {.id = id, .range = range, .text = range}});
    return &image->objects.items[id - 1];
}

/* dlmopen loads further copies of libc. The first was mapped right after the loader. */
static const struct proc_mapping *find_code(const struct image *image, uint64_t near,
                                            bool (*is_wanted)(const struct proc_mapping *))
{
    const struct proc_mapping *nearest = NULL;
    VEC_EACH (mapping, &image->map.mappings)
        if (mapping->is_executable && is_wanted(mapping) &&
            (nearest == NULL ||
             llabs((int64_t)(mapping->start - near)) < llabs((int64_t)(nearest->start - near))))
            nearest = mapping;
    return nearest;
}

static struct image_object open_code(struct image *image, const struct proc_mapping *mapping)
{
    struct image_object *object = mapping != NULL ? object_at(image, mapping->start) : NULL;
    if (object != NULL && !object->is_opened)
        open_object(image, object);
    return object != NULL ? *object : (struct image_object){0};
}

static uint64_t search_signal_return(const struct image *image, uint64_t start, size_t size)
{
    static const char wanted[] = ARCH_SIGNAL_RETURN_CODE;
    char code[SEARCHED_SIZE];
    size = MIN(size, sizeof code);
    const char *found = pread(image->memory, code, size, (off_t)start) == (ssize_t)size
                            ? memmem(code, size, wanted, sizeof wanted - 1)
                            : NULL;
    return found != NULL ? start + (found - code) : 0;
}

/* glibc has it beside the function that installs it, and musl at the end of its code. On some
 * processors the kernel supplies it. */
static uint64_t find_signal_return(const struct image *image, const struct image_object *libc)
{
    uint64_t near = find_export(libc, "sigaction", NULL);
    uint64_t found = search_signal_return(image, near - SEARCHED_SIZE / 2, SEARCHED_SIZE);
    /* Patches split its code into several mappings. */
    VEC_EACH (mapping, &image->map.mappings)
        for (uint64_t at = mapping->start;
             found == 0 && mapping->is_executable && is_musl(mapping) && at < mapping->end;
             at += SEARCHED_SIZE / 2)
            found = search_signal_return(image, at, SEARCHED_SIZE);
    VEC_EACH (mapping, &image->map.mappings)
        if (found == 0 && strcmp(mapping->path, "[vdso]") == 0)
            found = search_signal_return(image, mapping->start, mapping->end - mapping->start);
    return found;
}

/* Any of its locks may be needed, and they have no names. */
static struct span data_of_musl(const struct image_object *libc)
{
    enum { DATA_REACH = 16 << 10 };
    uint64_t inside = find_export(libc, "_dl_debug_addr", NULL);
    return inside != 0 ? (struct span){inside - DATA_REACH, inside + DATA_REACH} : (struct span){0};
}

enum image_kind image_read(struct image *image)
{
    proc_map_read(&image->map, image->pid);
    struct image_object loader = open_code(image, find_code(image, 0, is_loader));
    image->is_musl = find_code(image, 0, is_musl) != NULL;
    struct image_object libc = open_code(
        image, find_code(image, loader.module.range.start, image->is_musl ? is_musl : is_libc));
    if ((loader.module.symbols == NULL && !image->is_musl) || libc.module.symbols == NULL)
        return IMAGE_NO_LIBC;
    uint64_t size = 0, state = image->is_musl ? 0 : find_export(&loader, "_rtld_global", &size);
    image->loader_state = image->is_musl ? data_of_musl(&libc) : (struct span){state, state + size};
    image->dlopen = find_export(&libc, "dlopen", NULL);
    image->dlerror = find_export(&libc, "dlerror", NULL);
    image->dladdr = find_export(&libc, "dladdr", NULL);
    /* Before 2.34 those are in libdl, which may be absent. glibc has its own ways to the same. */
    if (image->dlopen == 0) {
        image->dlopen = find_export(&libc, "__libc_dlopen_mode", NULL);
        image->dlopen_mode = UINT32_C(1) << 31; /* __RTLD_DLOPEN */
        image->dladdr = find_export(&libc, "_dl_addr", NULL);
    }
    image->syscall = find_export(&libc, "syscall", NULL);
    image->signal_return = find_signal_return(image, &libc);
    bool is_known = image->signal_return != 0 && image->dlopen != 0 && image->dladdr != 0 &&
                    image->loader_state.start != 0 && find_export(&libc, "getauxval", NULL) != 0;
    return is_known ? IMAGE_USABLE : IMAGE_UNKNOWN_LIBC;
}

uint64_t image_agent_entry(const struct image *image)
{
    Elf64_Ehdr header;
    VEC_EACH (mapping, &image->map.mappings) {
        if (!mapping->is_executable || !has_name(mapping, "libsonde.so"))
            continue;
        const struct proc_mapping *first = proc_map_file_start(&image->map, mapping);
        if (first != NULL &&
            pread(image->memory, &header, sizeof header, (off_t)first->start) == sizeof header)
            return first->start + header.e_entry;
    }
    return 0;
}

bool image_find_agent(struct image *image)
{
    return proc_map_read(&image->map, image->pid) && image_agent_entry(image) != 0;
}

static bool find_module(void *context, uint64_t address, struct remote_module *found)
{
    struct judgement *judgement = context;
    struct image_object *object = object_at(judgement->image, address);
    if (object == NULL)
        return false;
    if (!object->is_opened && !judgement->is_held)
        open_object(judgement->image, object);
    judgement->lacks_file |= !object->is_opened;
    judgement->has_agent |= object->role == ROLE_AGENT;
    *found = object->module;
    return found->symbols != NULL;
}

static const struct image_object *object_of(const struct image *image, uint64_t frame)
{
    static const struct image_object none;
    uint64_t id = WIRE_FRAME_OBJECT(frame);
    return id != 0 && id <= image->objects.count ? &image->objects.items[id - 1] : &none;
}

/* Without a name, only a sleeper is taken to be outside the allocator. */
static bool may_be_in_allocator(const struct image_object *object, uint64_t frame, bool is_asleep)
{
    static const char *const parts[] = {"alloc",           "free",   "memalign",
                                        "arena",           "tcache", "operator new",
                                        "operator delete", "je_",    "mi_"};
    if (object->role != ROLE_HAS_MALLOC)
        return object->role == ROLE_ALLOCATOR;
    struct symbol_chain chain = symbol_lookup(object->module.symbols, WIRE_FRAME_ADDRESS(frame));
    const char *name = chain.frames[chain.count - 1].name;
    if (!chain.is_named)
        return !is_asleep;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcasestr(name, parts[i]) != NULL)
            return true;
    return false;
}

/* A handler that has interrupted one of these may load. PostgreSQL's workers live in one. */
static bool is_plain_wait(const struct image_object *libc, uint64_t frame)
{
    static const char *const names[] = {"select",      "pselect",        "poll",       "ppoll",
                                        "epoll_wait",  "epoll_pwait",    "sigsuspend", "pause",
                                        "sigprocmask", "pthread_sigmask"};
    uint64_t address = libc->module.bias + WIRE_FRAME_ADDRESS(frame), size = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t start = find_export(libc, names[i], &size);
        if (address - start < size)
            return true;
    }
    return false;
}

/* libc has few names, so its frames are allowed only where the thread began and where it sleeps. */
static bool may_load(const struct image *image, const struct remote_stack *stack, bool is_asleep)
{
    size_t first = 0, end = stack->count;
    while (is_asleep && first < end && object_of(image, stack->frames[first])->role == ROLE_LIBC)
        first++;
    end -= end > first; /* _start or clone. */
    while (end > first && object_of(image, stack->frames[end - 1])->role == ROLE_LIBC)
        end--;
    for (size_t i = first; i < end; i++) {
        const struct image_object *object = object_of(image, stack->frames[i]);
        bool is_call_to_libc =
            object->role == ROLE_LIBC && object_of(image, stack->frames[i + 1])->role != ROLE_LIBC;
        if ((is_call_to_libc &&
             !(stack->is_in_handler && is_plain_wait(object, stack->frames[i]))) ||
            object->role == ROLE_LOADER || may_be_in_allocator(object, stack->frames[i], is_asleep))
            return false;
    }
    return first < end || stack->is_truncated;
}

struct image_verdict image_judge(struct image *image, struct remote_thread thread, bool is_asleep,
                                 bool is_held)
{
    struct judgement judgement = {image, .is_held = is_held};
    struct remote_stack stack;
    thread.find_module = find_module;
    thread.context = &judgement;
    remote_unwind(&thread, &stack);
    if (judgement.lacks_file)
        return (struct image_verdict){0};
    bool is_clear =
        may_load(image, &stack, is_asleep) && !(stack.is_in_handler && stack.is_truncated);
    return (struct image_verdict){.may_load = is_clear && !stack.is_truncated,
                                  .needs_registers = is_clear && stack.is_truncated,
                                  .is_in_handler = stack.is_in_handler,
                                  .may_restore = is_asleep || !judgement.has_agent};
}

void image_open_wanted(struct image *image)
{
    VEC_EACH (object, &image->objects)
        if (!object->is_opened)
            open_object(image, object);
}

void image_free(struct image *image)
{
    proc_map_free(&image->map);
    VEC_FREE(&image->objects);
}
