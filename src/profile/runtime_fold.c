/* Walks each stack from its leaf to find the outermost frame of the runtime that did not call
 * the program back, and cuts there. runtime_frames.c says which frames are the runtime's. */
#include "profile/runtime_frames.h"

#include <string.h>

#include "base/map.h"
#include "profile/code_kind.h"

enum frame_role {
    ROLE_UNKNOWN,
    ROLE_PROGRAM,
    ROLE_PYTHON,    /* Only of a file. */
    ROLE_SEALED,    /* Never calls the program: all below it is the runtime's, named or not. */
    ROLE_SUPPORT,   /* The runtime's, if nothing of the program's is below it. */
    ROLE_CONTAINER, /* The runtime's, if it leads to a frame that is. */
    ROLE_SYSTEM,    /* libc or the kernel: goes with whatever called it. */
    ROLE_SIGNAL,    /* What is above it was interrupted, and called nothing below. */
};

struct runtime_folding {
    struct profile *profile;
    uint8_t *function_roles, *mapping_roles;
    bool *is_plain;     /* For each original location: all its lines are the program's. */
    struct map trimmed; /* By location and count of inner lines removed: the index + 1. */
};

/* How many frames, and how many lines of the next frame, are to go. */
struct frame_cut {
    uint32_t frames, lines;
};

static enum frame_role role_of_name(const char *name)
{
    switch (runtime_frame_kind(name)) {
    case RUNTIME_ALLOCATOR:
    case RUNTIME_STORAGE:
    case RUNTIME_LOCK:
        return ROLE_SEALED;
    case RUNTIME_WAIT:
    case RUNTIME_PARKING:
    case RUNTIME_LANGUAGE:
        return ROLE_SUPPORT;
    case RUNTIME_CONTAINER:
        return ROLE_CONTAINER;
    default:
        if (strcmp(name, "__restore_rt") == 0)
            return ROLE_SIGNAL;
        return runtime_is_system_file(name) ? ROLE_SYSTEM : ROLE_PROGRAM;
    }
}

static enum frame_role role_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (code_kind_of_file(path) == CODE_PYTHON)
        return ROLE_PYTHON;
    if (slash && strstr(slash, ".so") && runtime_frame_kind(slash + 1) == RUNTIME_ALLOCATOR)
        return ROLE_SEALED;
    return runtime_is_system_file(path) ? ROLE_SYSTEM : ROLE_PROGRAM;
}

/* A location without lines has one role, its file's. */
static enum frame_role role_of(struct runtime_folding *folding,
                               const struct profile_location *location, uint32_t line)
{
    const struct profile *profile = folding->profile;
    /* A Python function may have any name. */
    if (location->mapping != PROFILE_NO_MAPPING &&
        folding->mapping_roles[location->mapping] == ROLE_PYTHON)
        return ROLE_PROGRAM;
    if (line < location->line_count) {
        uint32_t function = profile->lines.items[location->first_line + line].function;
        uint8_t *role = &folding->function_roles[function];
        if (*role == ROLE_UNKNOWN)
            *role = role_of_name(profile_text(profile, profile->functions.items[function].name));
        if (*role != ROLE_PROGRAM)
            return *role;
    }
    return location->mapping == PROFILE_NO_MAPPING ? ROLE_PROGRAM
                                                   : folding->mapping_roles[location->mapping];
}

static struct frame_cut find_cut(struct runtime_folding *folding, const uint32_t *frames,
                                 uint32_t count)
{
    struct frame_cut cut = {0};
    bool only_runtime_below = true;
    bool found = false;
    for (uint32_t frame = 0; frame < count; frame++) {
        if (folding->is_plain[frames[frame]]) {
            only_runtime_below = false;
            continue;
        }
        const struct profile_location *location = &folding->profile->locations.items[frames[frame]];
        for (uint32_t line = 0; line == 0 || line < location->line_count; line++) {
            enum frame_role role = role_of(folding, location, line);
            if (role == ROLE_SIGNAL)
                return cut;
            bool follows = role == ROLE_SUPPORT || (role == ROLE_CONTAINER && found);
            if (role == ROLE_SEALED || (follows && only_runtime_below)) {
                bool is_last = line + 1 >= location->line_count;
                cut = is_last ? (struct frame_cut){frame + 1, 0}
                              : (struct frame_cut){frame, line + 1};
                only_runtime_below = found = true;
            } else if (role != ROLE_SYSTEM) {
                only_runtime_below = false;
            }
        }
    }
    return cut;
}

/* Other stacks may need the location whole, so this makes a copy. */
static uint32_t without_inner_lines(struct runtime_folding *folding, uint32_t index, uint32_t lines)
{
    struct profile *profile = folding->profile;
    struct map_entry *entry = map_insert(&folding->trimmed, (uint64_t)index << 32 | lines);
    if (entry->value == 0) {
        struct profile_location location = profile->locations.items[index];
        location.first_line += lines;
        location.line_count -= lines;
        VEC_PUSH(&profile->locations, location);
        entry->value = profile->locations.count;
    }
    return entry->value - 1;
}

/* Whether these outermost frames are only libc's two that start a thread, named or not. */
static bool only_starts_thread(struct runtime_folding *folding, const uint32_t *frames,
                               uint32_t count)
{
    if (count != 2)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const struct profile_location *location = &folding->profile->locations.items[frames[i]];
        if (location->line_count > 1 || role_of(folding, location, 0) != ROLE_SYSTEM)
            return false;
    }
    return true;
}

static bool fold_sample(struct runtime_folding *folding, size_t index)
{
    struct profile_sample *sample = &folding->profile->samples.items[index];
    uint32_t *frames = profile_frames(folding->profile, index);
    struct frame_cut cut = find_cut(folding, frames, sample->frame_count);
    /* A stack that is all runtime, as a garbage collector's, has no caller to charge. */
    if (cut.frames + cut.lines == 0 || cut.frames == sample->frame_count ||
        only_starts_thread(folding, frames + cut.frames, sample->frame_count - cut.frames))
        return false;
    if (cut.lines > 0)
        frames[cut.frames] = without_inner_lines(folding, frames[cut.frames], cut.lines);
    sample->first_frame += cut.frames;
    sample->frame_count -= cut.frames;
    return true;
}

/* Sonde puts the kernel at an address of its own. Another tool's kernel frames stay: whoever
 * recorded those came for them, and their callers often have no names. */
static bool is_in_kernel(const struct profile *profile, uint32_t location)
{
    uint32_t index = profile->locations.items[location].mapping;
    if (index == PROFILE_NO_MAPPING)
        return false;
    const struct profile_mapping *mapping = &profile->mappings.items[index];
    return mapping->start == UINT64_C(0xffffffff00000000) &&
           strncmp(profile_text(profile, mapping->file), "[kernel", 7) == 0;
}

/* The kernel's frames go to the system call or the fault, unless the stack has nothing else. */
static bool fold_kernel(struct profile *profile, size_t index)
{
    struct profile_sample *sample = &profile->samples.items[index];
    uint32_t count = 0;
    while (count < sample->frame_count &&
           is_in_kernel(profile, profile_frames(profile, index)[count]))
        count++;
    if (count == 0 || count == sample->frame_count)
        return false;
    sample->first_frame += count;
    sample->frame_count -= count;
    return true;
}

static bool is_plain(struct runtime_folding *folding, const struct profile_location *location)
{
    for (uint32_t line = 0; line == 0 || line < location->line_count; line++)
        if (role_of(folding, location, line) != ROLE_PROGRAM)
            return false;
    return true;
}

struct runtime_fold profile_fold_runtime(struct profile *profile, size_t index)
{
    struct runtime_folding folding = {
        .profile = profile,
        .function_roles = xcalloc(profile->functions.count, sizeof(uint8_t)),
        .mapping_roles = xcalloc(profile->mappings.count, sizeof(uint8_t)),
        .is_plain = xcalloc(profile->locations.count, sizeof(bool)),
    };
    for (size_t i = 0; i < profile->mappings.count; i++)
        folding.mapping_roles[i] =
            role_of_file(profile_text(profile, profile->mappings.items[i].file));
    for (size_t i = 0; i < profile->locations.count; i++)
        folding.is_plain[i] = is_plain(&folding, &profile->locations.items[i]);

    struct runtime_fold result = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        int64_t value = profile_values(profile, i)[index];
        int64_t size = value < 0 ? (int64_t) - (uint64_t)value : value;
        result.total = profile_value_sum(result.total, size);
        bool was_in_kernel = fold_kernel(profile, i);
        if (was_in_kernel)
            result.in_kernel = profile_value_sum(result.in_kernel, size);
        if (fold_sample(&folding, i) || was_in_kernel)
            result.folded = profile_value_sum(result.folded, size);
    }
    free(folding.function_roles);
    free(folding.mapping_roles);
    free(folding.is_plain);
    map_free(&folding.trimmed);
    return result;
}
