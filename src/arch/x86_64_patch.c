/* Applying a patch. Signal-safe. */
#include "arch/patch.h"

#include <string.h>

enum { JUMP = 0xe9, SHORT_JUMP = 0xeb };

struct jump_bytes {
    uint8_t *at;
    size_t size;
    uint8_t bytes[ARCH_JUMP_SIZE];
};

static size_t field_size(enum arch_link_kind kind)
{
    return kind == LINK_OBJECT || kind == LINK_COUNTDOWN ? sizeof(int32_t) : sizeof(uint64_t);
}

bool arch_patch_is_sound(const struct arch_patch *patch)
{
    size_t jump_size = patch->relay != 0 ? ARCH_SHORT_JUMP_SIZE : ARCH_JUMP_SIZE;
    bool is_sound = patch->prologue_size <= ARCH_PATCH_REACH &&
                    patch->site + jump_size <= patch->prologue_size &&
                    patch->code_size <= ARCH_TRAMPOLINE_SIZE &&
                    patch->original < patch->code_size &&
                    patch->link_count <= ARCH_TRAMPOLINE_LINKS;
    for (size_t i = 0; is_sound && i < patch->link_count; i++) {
        const struct arch_link *link = &patch->links[i];
        is_sound = link->kind < LINK_COUNT && link->at + field_size(link->kind) <= patch->code_size;
    }
    return is_sound;
}

static bool has_shadow_stack(void)
{
    uint64_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer)); /* rdssp, or a nop */
    return pointer != 0;
}

bool arch_patch_fits(const struct arch_patch *patch, uintptr_t bias)
{
    return !(patch->fakes_call && has_shadow_stack()) &&
           memcmp((void *)(bias + patch->function), patch->prologue, patch->prologue_size) == 0 &&
           (patch->relay == 0 ||
            memcmp((void *)(bias + patch->relay), patch->padding, sizeof patch->padding) == 0);
}

static bool is_near(int64_t distance)
{
    enum { MARGIN = 4096 }; /* So the jump to a trampoline fits if the one back does. */
    return distance > INT32_MIN + MARGIN && distance < INT32_MAX - MARGIN;
}

bool arch_patch_link(const struct arch_patch *patch, const uintptr_t values[LINK_COUNT],
                     uint8_t *trampoline)
{
    memcpy(trampoline, patch->code, patch->code_size);
    for (size_t i = 0; i < patch->link_count; i++) {
        const struct arch_link *link = &patch->links[i];
        uint64_t value = values[link->kind];
        if (link->kind == LINK_OBJECT)
            value += link->target - (uintptr_t)(trampoline + link->end);
        if (field_size(link->kind) == sizeof(int32_t) && !is_near((int64_t)value))
            return false;
        memcpy(trampoline + link->at, &value, field_size(link->kind));
    }
    return is_near((int64_t)(values[LINK_OBJECT] + patch->function - (uintptr_t)trampoline));
}

static struct jump_bytes jump_from(uintptr_t from, uintptr_t to, size_t size)
{
    struct jump_bytes jump = {(uint8_t *)from, size, {size == ARCH_JUMP_SIZE ? JUMP : SHORT_JUMP}};
    uint64_t distance = to - (from + size);
    memcpy(jump.bytes + 1, &distance, size - 1);
    return jump;
}

static struct jump_bytes jump_at_site(const struct arch_patch *patch, uintptr_t bias,
                                      const uint8_t *trampoline)
{
    uintptr_t site = bias + patch->function + patch->site;
    return patch->relay != 0 ? jump_from(site, bias + patch->relay, ARCH_SHORT_JUMP_SIZE)
                             : jump_from(site, (uintptr_t)trampoline, ARCH_JUMP_SIZE);
}

static void store_at_once(uint8_t *at, const uint8_t *bytes, size_t size)
{
    size_t offset = (uintptr_t)at % ARCH_STORE_BLOCK;
    struct arch_pair *block = (struct arch_pair *)(at - offset), seen = *block, wanted;
    do {
        wanted = seen;
        memcpy((uint8_t *)&wanted + offset, bytes, size);
    } while (!arch_swap_pair(block, &seen, wanted));
}

/* Across two blocks, threads are held by a jump to itself for the two stores that follow. */
static void store(uint8_t *at, const uint8_t *bytes, size_t size)
{
    enum { HEAD = ARCH_SHORT_JUMP_SIZE };
    size_t in_first = ARCH_STORE_BLOCK - (uintptr_t)at % ARCH_STORE_BLOCK;
    if (size <= in_first) {
        store_at_once(at, bytes, size);
        return;
    }
    if (in_first >= HEAD) /* Otherwise the plan is for code that no thread can be in. */
        store_at_once(at, (const uint8_t[]){SHORT_JUMP, (uint8_t)-HEAD}, HEAD);
    store_at_once(at + in_first, bytes + in_first, size - in_first);
    store_at_once(at, bytes, in_first);
}

void arch_patch_apply(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline)
{
    if (patch->relay != 0) {
        struct jump_bytes relay =
            jump_from(bias + patch->relay, (uintptr_t)trampoline, ARCH_JUMP_SIZE);
        store(relay.at, relay.bytes, relay.size);
    }
    struct jump_bytes jump = jump_at_site(patch, bias, trampoline);
    store(jump.at, jump.bytes, jump.size);
}

bool arch_patch_is_applied(const struct arch_patch *patch, uintptr_t bias,
                           const uint8_t *trampoline)
{
    struct jump_bytes jump = jump_at_site(patch, bias, trampoline);
    return memcmp(jump.at, jump.bytes, jump.size) == 0;
}

void arch_patch_undo(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline)
{
    struct jump_bytes jump = jump_at_site(patch, bias, trampoline);
    if (arch_patch_is_applied(patch, bias, trampoline))
        store(jump.at, patch->prologue + patch->site, jump.size);
}
