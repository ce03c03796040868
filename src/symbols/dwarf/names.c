#include "symbols/dwarf/names.h"

#include <ctype.h>
#include <dwarf.h>
#include <string.h>

#include "base/memory.h"
#include "symbols/common/demangle.h"

enum { DEEPEST_SCOPE = 32 };

struct children {
    VEC(Dwarf_Die) dies; /* In file order. */
};

void scope_cache_free(struct scope_cache *cache)
{
    MAP_EACH (entry, &cache->children) {
        struct children *children = entry->pointer;
        VEC_FREE(&children->dies);
        free(children);
    }
    map_free(&cache->children);
    cache->bytes = 0;
}

static const struct children *children_of(struct scope_cache *cache, Dwarf_Die *scope)
{
    struct map_entry *entry = map_insert(&cache->children, (uintptr_t)scope->addr);
    if (entry->pointer != NULL)
        return entry->pointer;
    struct children *children = entry->pointer = xcalloc(1, sizeof *children);
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); end == 0; end = dwarf_siblingof(&child, &child))
        VEC_PUSH(&children->dies, child);
    cache->bytes += children->dies.capacity * sizeof child;
    return children;
}

/* The child of `scope` that is or holds `target`: the last to begin no later than it. */
static bool step_towards(struct scope_cache *cache, Dwarf_Die *scope, const Dwarf_Die *target)
{
    const struct children *children = children_of(cache, scope);
    size_t low = 0;
    for (size_t high = children->dies.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((char *)children->dies.items[middle].addr <= (char *)target->addr)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0)
        *scope = children->dies.items[low - 1];
    return low > 0;
}

/* The entry that stands in the scope where the source declared `die`. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    for (int hops = 0; hops < DEEPEST_SCOPE; hops++) {
        Dwarf_Attribute link;
        Dwarf_Die target;
        if ((dwarf_attr(&die, DW_AT_abstract_origin, &link) == NULL &&
             dwarf_attr(&die, DW_AT_specification, &link) == NULL) ||
            dwarf_formref_die(&link, &target) == NULL)
            break;
        die = target;
    }
    return die;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *mangled_name(Dwarf_Die *function)
{
    const char *name = text_of(function, DW_AT_linkage_name);
    if (name == NULL)
        name = text_of(function, DW_AT_MIPS_linkage_name);
    return name != NULL && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? name : NULL;
}

const char *function_symbol(Dwarf_Die *function)
{
    const char *mangled = mangled_name(function);
    return mangled ? mangled : text_of(function, DW_AT_name);
}

/* Where a closure, whose type has no name, was written; 0 for any other type. */
static int closure_line(Dwarf_Die *type)
{
    int line = 0;
    int tag = dwarf_tag(type);
    if ((tag == DW_TAG_structure_type || tag == DW_TAG_class_type) && dwarf_diename(type) == NULL)
        dwarf_decl_line(type, &line);
    return line;
}

/* The line of the first closure among a template's own arguments, or 0. */
static int line_of_closure_argument(Dwarf_Die *template)
{
    Dwarf_Die argument;
    int line = 0;
    for (int end = dwarf_child(template, &argument); end == 0 && line == 0;
         end = dwarf_siblingof(&argument, &argument)) {
        if (dwarf_tag(&argument) != DW_TAG_template_type_parameter)
            continue;
        Dwarf_Die type = argument;
        Dwarf_Attribute link;
        /* Through any reference or const. */
        for (int hops = 0; hops < DEEPEST_SCOPE && dwarf_attr(&type, DW_AT_type, &link); hops++)
            dwarf_formref_die(&link, &type);
        line = closure_line(&type);
    }
    return line;
}

/* Appends the name of `die`, with GCC's spellings of integer types turned into the demangler's.
 * GCC calls all closures of one signature alike, so a line is added to tell them apart. */
static void put_respelled(Dwarf_Die *die, const char *name, struct buffer *out)
{
    static const char *const spellings[][2] = {
        {"long long unsigned int", "unsigned long long"}, {"long long int", "long long"},
        {"long unsigned int", "unsigned long"},           {"long int", "long"},
        {"short unsigned int", "unsigned short"},         {"short int", "short"},
    };
    const char *closure = strstr(name, "::<lambda(");
    int line = closure && !strstr(closure + 1, "::<lambda(") ? line_of_closure_argument(die) : 0;
    for (const char *at = name; *at;) {
        if (at == closure && line > 0) {
            buffer_printf(out, "::<lambda:%d", line);
            at += strlen("::<lambda");
        }
        size_t i = at > name && !isalnum((unsigned char)at[-1]) ? 0 : COUNT_OF(spellings);
        while (i < COUNT_OF(spellings) &&
               strncmp(at, spellings[i][0], strlen(spellings[i][0])) != 0)
            i++;
        if (i < COUNT_OF(spellings)) {
            buffer_puts(out, spellings[i][1]);
            at += strlen(spellings[i][0]);
        } else {
            buffer_putc(out, *at++);
        }
    }
}

/* A closure's type has no name, so its place in the source tells it from its neighbours. */
static void put_unnamed_type(Dwarf_Die *type, Dwarf_Die *function, struct buffer *out)
{
    const char *member = text_of(function, DW_AT_name);
    int line = closure_line(type);
    bool is_closure = member != NULL && (strncmp(member, "operator()", 10) == 0 ||
                                         strstr(member, "<lambda>") != NULL);
    buffer_puts(out, is_closure ? "{lambda" : "{unnamed type");
    if (line > 0)
        buffer_printf(out, ":%d", line);
    buffer_puts(out, "}::");
}

// NOLINTNEXTLINE(misc-no-recursion): functions nest, to DEEPEST_SCOPE at most
static void put_name(struct scope_cache *cache, Dwarf_Die *function, struct buffer *out, int depth)
{
    const char *mangled = mangled_name(function);
    if (mangled != NULL && demangle(mangled, DEMANGLE_TEMPLATES, out)) {
        function_put_generics(function, mangled, out);
        return;
    }
    size_t start = out->size;
    Dwarf_Die target = declaration_of(*function);
    Dwarf_Die scope;
    bool has_unit = dwarf_diecu(&target, &scope, NULL, NULL) != NULL;
    while (has_unit && depth++ < DEEPEST_SCOPE && step_towards(cache, &scope, &target) &&
           scope.addr != target.addr) {
        const char *name = dwarf_diename(&scope);
        int tag = dwarf_tag(&scope);
        if (tag == DW_TAG_subprogram) {
            out->size = start;
            put_name(cache, &scope, out, depth);
            buffer_puts(out, name && strcmp(name, "main") == 0 ? "::" : "()::");
        } else if (name != NULL) {
            put_respelled(&scope, name, out);
            buffer_puts(out, "::");
        } else if (tag == DW_TAG_namespace) {
            buffer_puts(out, "(anonymous namespace)::");
        } else if (tag != DW_TAG_lexical_block) {
            put_unnamed_type(&scope, function, out);
        }
    }
    const char *name = text_of(function, DW_AT_name);
    put_respelled(&target, name ? name : "{unnamed}", out);
}

void function_put_name(struct scope_cache *cache, Dwarf_Die *function, bool has_scopes,
                       struct buffer *out)
{
    const char *symbol = function_symbol(function);
    if (has_scopes || symbol == NULL)
        put_name(cache, function, out, 0);
    else
        demangle_function_name(symbol, out);
}

void function_put_generics(Dwarf_Die *function, const char *symbol, struct buffer *out)
{
    if (out->size == 0 || out->data[out->size - 1] == '>' || !demangle_is_legacy_rust(symbol))
        return;
    const char *name = text_of(function, DW_AT_name);
    const char *arguments = name ? strchr(name, '<') : NULL;
    if (arguments != NULL)
        buffer_puts(out, arguments);
}
