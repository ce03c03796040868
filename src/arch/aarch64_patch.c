/* Applying a patch. A link's field is a branch, or else a word of data. Signal-safe. */
#include <string.h>

#include "arch/aarch64_encoding.h"
#include "arch/patch.h"

static size_t field_size(const struct arch_link *link)
{
    return link->end - link->at == A64_SIZE ? A64_SIZE : sizeof(uint64_t);
}

bool arch_patch_is_sound(const struct arch_patch *patch)
{
    bool is_sound = patch->prologue_size <= ARCH_PATCH_REACH && patch->relay == 0 &&
                    (patch->function | patch->site | patch->original) % A64_SIZE == 0 &&
                    patch->site + A64_SIZE <= patch->prologue_size &&
                    patch->code_size <= ARCH_TRAMPOLINE_SIZE &&
                    patch->original < patch->code_size &&
                    patch->link_count <= ARCH_TRAMPOLINE_LINKS;
    for (size_t i = 0; is_sound && i < patch->link_count; i++) {
        const struct arch_link *link = &patch->links[i];
        is_sound = link->kind < LINK_COUNT && link->at + field_size(link) <= patch->code_size;
    }
    return is_sound;
}

bool arch_patch_fits(const struct arch_patch *patch, uintptr_t bias)
{
    return memcmp((void *)(bias + patch->function), patch->prologue, patch->prologue_size) == 0;
}

static uint32_t branch(uintptr_t from, uintptr_t to)
{
    return A64_B | (uint32_t)((to - from) / A64_SIZE & 0x3ffffff);
}

static bool is_near(uintptr_t from, uintptr_t to)
{
    return from + (uintptr_t)a64_distance(branch(from, to)) == to;
}

/* Instructions are fetched through caches of their own, which a store does not reach. */
static void publish(const void *code, size_t size)
{
    const uint8_t *start = code;
    for (size_t at = 0; at < size; at += A64_SIZE)
        __asm__ volatile("dc cvau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    for (size_t at = 0; at < size; at += A64_SIZE)
        __asm__ volatile("ic ivau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish\nisb" : : : "memory");
}

static uint32_t *site_of(const struct arch_patch *patch, uintptr_t bias)
{
    return (uint32_t *)(bias + patch->function + patch->site);
}

bool arch_patch_link(const struct arch_patch *patch, const uintptr_t values[LINK_COUNT],
                     uint8_t *trampoline)
{
    memcpy(trampoline, patch->code, patch->code_size);
    for (size_t i = 0; i < patch->link_count; i++) {
        const struct arch_link *link = &patch->links[i];
        uint64_t value = values[link->kind] + (link->kind == LINK_OBJECT ? link->target : 0);
        if (field_size(link) == A64_SIZE) {
            if (!is_near((uintptr_t)trampoline + link->at, value))
                return false;
            value = branch((uintptr_t)trampoline + link->at, value);
        }
        memcpy(trampoline + link->at, &value, field_size(link));
    }
    publish(trampoline, patch->code_size);
    return is_near((uintptr_t)site_of(patch, values[LINK_OBJECT]), (uintptr_t)trampoline);
}

static void store(uint32_t *site, uint32_t instruction)
{
    *(volatile uint32_t *)site = instruction;
    publish(site, sizeof *site);
}

void arch_patch_apply(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline)
{
    uint32_t *site = site_of(patch, bias);
    store(site, branch((uintptr_t)site, (uintptr_t)trampoline));
}

bool arch_patch_is_applied(const struct arch_patch *patch, uintptr_t bias,
                           const uint8_t *trampoline)
{
    const uint32_t *site = site_of(patch, bias);
    return *site == branch((uintptr_t)site, (uintptr_t)trampoline);
}

void arch_patch_undo(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline)
{
    if (arch_patch_is_applied(patch, bias, trampoline))
        store(site_of(patch, bias), a64_at(patch->prologue + patch->site));
}
