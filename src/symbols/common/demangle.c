#include "symbols/common/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty declares its own. */
#include <libiberty/demangle.h>

#include "base/memory.h"

/* libiberty needs stack in proportion to a symbol's length, and a short symbol can expand
 * exponentially. */
enum { LONGEST_SYMBOL = 8192, LONGEST_NAME = 64 * 1024 };

typedef int demangler(const char *, int, demangle_callbackref, void *);

struct sink {
    struct buffer *out;
    size_t limit;
    jmp_buf full;
};

static void collect(const char *text, size_t length, void *context)
{
    struct sink *sink = context;
    if (sink->out->size + length > sink->limit)
        longjmp(sink->full, 1);
    buffer_put(sink->out, text, length);
}

static bool run(demangler *scheme, const char *symbol, int options, struct buffer *out)
{
    struct sink sink = {.out = out, .limit = out->size + LONGEST_NAME};
    if (setjmp(sink.full) == 0) {
        if (scheme(symbol, options, collect, &sink))
            return true;
    }
    out->size = sink.limit - LONGEST_NAME;
    return false;
}

bool demangle_is_legacy_rust(const char *symbol)
{
    if (strncmp(symbol, "_ZN", 3) != 0)
        return false;
    for (const char *hash = symbol; (hash = strstr(hash + 1, "17h")) != NULL;) {
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            return true;
    }
    return false;
}

/* The length of an operator's name at `at`, if that could be taken for brackets. */
static size_t operator_length(const char *name, const char *at)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "<<", ">>",
                                        "<=",  ">=",  "->",  "()",  "<",  ">"};
    const size_t word = strlen("operator");
    if (strncmp(at, "operator", word) != 0 ||
        (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strncmp(at + word, signs[i], strlen(signs[i])) == 0)
            return word + strlen(signs[i]);
    }
    return 0;
}

/* Where the bracket at `open` closes, or NULL. Angles in parentheses may be comparisons. */
static const char *closing_bracket(const char *name, const char *open)
{
    int angles = 0;
    int parentheses = 0;
    for (const char *at = open; *at; at++) {
        size_t sign = operator_length(name, at);
        if (sign > 0)
            at += sign - 1;
        else if (*at == '(' || *at == ')')
            parentheses += *at == '(' ? 1 : -1;
        else if (parentheses == 0 && *at == '<')
            angles++;
        else if (parentheses == 0 && *at == '>' && at[-1] != '-')
            angles--;
        if (angles == 0 && parentheses == 0)
            return at;
    }
    return NULL;
}

/* Whether the parenthesis at `at` opens the parameters of a function around a local name. */
static bool opens_enclosing_parameters(const char *name, const char *at, const char *close)
{
    return at > name && strncmp(at, "(anonymous namespace)", 21) != 0 &&
           (strncmp(close, ")::", 3) == 0 || strncmp(close, ") const::", 9) == 0);
}

/* Rewrites the name from `start` without the parameters of enclosing functions, and without
 * template arguments if so asked. */
static void shorten(struct buffer *out, size_t start, bool drop_templates)
{
    if (strpbrk(buffer_text(out) + start, drop_templates ? "(<" : "(") == NULL)
        return;
    char *name = xstrdup(out->data + start);
    out->size = start;
    for (const char *at = name; *at;) {
        size_t length = operator_length(name, at);
        const char *close = *at == '<' || *at == '(' ? closing_bracket(name, at) : NULL;
        if (close == NULL) {
            length += length == 0;
            buffer_put(out, at, length);
            at += length;
            continue;
        }
        if (*at == '<' && drop_templates) {
            if (out->size > start && out->data[out->size - 1] == ' ')
                out->size--;
        } else if (*at == '(' && opens_enclosing_parameters(name, at, close)) {
            buffer_puts(out, "()");
        } else {
            buffer_put(out, at, close + 1 - at);
        }
        at = close + 1;
    }
    free(name);
}

bool demangle(const char *symbol, enum demangle_mode mode, struct buffer *out)
{
    if (mode == DEMANGLE_NONE || symbol[0] != '_' || strlen(symbol) > LONGEST_SYMBOL)
        return false;
    if (symbol[1] == 'R' || demangle_is_legacy_rust(symbol))
        return run(rust_demangle_callback, symbol, 0, out);
    if (symbol[1] == '_')
        symbol++; /* Mach-O adds an underscore. */
    if (symbol[1] != 'Z')
        return false;

    size_t start = out->size;
    int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT | (mode == DEMANGLE_FULL ? DMGL_PARAMS : 0);
    if (!run(cplus_demangle_v3_callback, symbol, options, out))
        return false;
    if (mode != DEMANGLE_FULL)
        shorten(out, start, mode == DEMANGLE_SHORT);
    return true;
}

/* The length of `symbol` without the suffixes that mark a compiler's copy of a function. */
static size_t length_before_clone(const char *symbol)
{
    static const char *const marks[] = {"cold", "constprop",  "isra",     "llvm",
                                        "part", "localalias", "lto_priv", "__uniq"};
    for (const char *dot = symbol; *dot && (dot = strchr(dot + 1, '.')) != NULL;) {
        size_t length = strcspn(dot + 1, ".");
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            if (strlen(marks[i]) == length && strncmp(dot + 1, marks[i], length) == 0)
                return dot - symbol;
        }
    }
    return strlen(symbol);
}

void demangle_function_name(const char *symbol, struct buffer *out)
{
    if (!demangle(symbol, DEMANGLE_TEMPLATES, out))
        buffer_put(out, symbol, length_before_clone(symbol));
}
