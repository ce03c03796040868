#include "collector/output/allocator_wording.h"

#include <string.h>

#include "symbols/elf_module/elf_module.h"
#include "wire/plan.h"

#define MAPPINGS "Its mappings are in the `mmap` profile."
#define NOT_LIVE "the heap profiles miss its live blocks, and `allocs` alone has them"
#define NOT_SEEN "the heap profiles miss what that allocates"

static void put_stripped(struct buffer *out, struct symbol_module *symbols, uint32_t outcome,
                         const char *allocator)
{
    const char *id = symbols->build_id;
    buffer_printf(out, "is stripped and has its allocator (%s) linked in statically, so %s. ",
                  allocator, outcome & PLAN_HOOKED ? NOT_LIVE : NOT_SEEN);
    if (strlen(id) > 2)
        buffer_printf(out,
                      "Its debug file would help: put it in a folder of SONDE_SYMBOL_PATH as "
                      ".build-id/%.2s/%s.debug, or run a build that is not stripped. ",
                      id, id + 2);
    else
        buffer_puts(out, "It has no build id to find a debug file by, so run a build that is not "
                         "stripped. ");
    buffer_puts(out, MAPPINGS);
}

static const char *obstacle_of(uint32_t outcome)
{
    return outcome & PLAN_NO_DECODER  ? "Capstone is not installed"
           : outcome & PLAN_FORBIDDEN ? "the process may not make executable memory, or has a "
                                        "seccomp filter that might forbid it"
           : outcome & PLAN_LATE      ? "the collector did not answer in time"
                                      : NULL;
}

static void put_gap(struct buffer *out, uint32_t outcome, const char *culprit)
{
    if (outcome & PLAN_CODE_CHANGED)
        buffer_puts(out, "has an allocator whose code differs from its file, as under a debugger, "
                         "so " NOT_LIVE ".");
    else if (outcome & PLAN_MISSES_FREES && *culprit == '\0')
        buffer_puts(out, "has an allocator whose ways to free a block are not all known, "
                         "so " NOT_LIVE ". Report its blocks through sonde.h.");
    else if (outcome & (PLAN_MISSES_FREES | PLAN_MISSES_BLOCKS))
        buffer_printf(out,
                      "%s in %s, where it cannot be hooked, so %s. If the allocator was inlined, "
                      "build it without link-time optimization.",
                      outcome & PLAN_MISSES_FREES ? "frees memory" : "allocates",
                      *culprit != '\0' ? culprit : "a function",
                      outcome & PLAN_MISSES_FREES ? NOT_LIVE
                                                  : "the heap profiles miss some blocks");
}

/* Appends what follows the file's name, or nothing. */
static void put_sentence(struct buffer *out, struct symbol_module *symbols, uint32_t outcome,
                         const char *culprit)
{
    const char *obstacle = obstacle_of(outcome);
    bool needs_name = outcome & PLAN_STRIPPED || !(outcome & (PLAN_EXAMINED | PLAN_HOOKED));
    const char *allocator = needs_name ? elf_module_linkage(symbols).allocator : NULL;
    if (outcome & PLAN_FREED_UNSEEN)
        buffer_printf(out,
                      "%s%s. From then on the heap profiles miss that process's live blocks, and "
                      "`allocs` alone has them.",
                      outcome & PLAN_EXPOSED ? "is called directly, and cannot be hooked: "
                                             : "freed a whole arena or heap at once",
                      !(outcome & PLAN_EXPOSED) ? ""
                      : obstacle != NULL        ? obstacle
                                                : "its code leaves no safe place for a jump");
    else if (obstacle != NULL && (allocator != NULL || outcome & PLAN_FOUND))
        buffer_printf(out,
                      "has an allocator that cannot be hooked, because %s. So " NOT_SEEN ". %s",
                      obstacle, MAPPINGS);
    else if (allocator != NULL && outcome & PLAN_STRIPPED)
        put_stripped(out, symbols, outcome, allocator);
    else if (allocator != NULL)
        buffer_printf(out,
                      "has its allocator (%s) linked in statically, where it was not hooked, "
                      "so " NOT_SEEN ". Link the allocator as a shared library, or report its "
                      "blocks through sonde.h.",
                      allocator);
    else if ((outcome & (PLAN_HIDES_MALLOC | PLAN_HOOKED)) == PLAN_HIDES_MALLOC)
        buffer_puts(out, "finds another malloc before Sonde's, so " NOT_SEEN ". Put libsonde.so "
                         "before the allocator, in LD_PRELOAD or among the libraries linked.");
    else
        put_gap(out, outcome, culprit);
}

void wording_add_allocators(struct warnings *sentences, struct dictionary *dictionary,
                            const struct map *executables)
{
    MAP_EACH (entry, executables) {
        struct symbol_module *symbols = dictionary_module(dictionary, entry->key).symbols;
        struct buffer text = {0};
        put_sentence(&text, symbols, (uint32_t)entry->value,
                     dictionary_text(dictionary, entry->value >> 32));
        if (text.size > 0)
            warnings_add_once(sentences, "%s %s", basename(symbols->path), buffer_text(&text));
        buffer_free(&text);
    }
}
