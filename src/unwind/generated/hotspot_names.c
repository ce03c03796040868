/* The names and lines of Java's methods, and which of them were inlined. Signal-safe. */
#include <string.h>

#include "unwind/generated/hotspot.h"

enum { HAS_LINES = 1, LONG_PAIR = 0xff, MOST_PAIRS = 1 << 16, MOST_PLACES = 1 << 20 };

struct java_method {
    uintptr_t body, pool, holder, class_name, name;
};

static const struct hotspot_layout *layout_of(const struct generated_walk *walk)
{
    return &walk->runtimes->hotspot;
}

static uintptr_t constant(struct generated_walk *walk, uintptr_t pool, uint64_t index)
{
    return index != 0 ? reader_word(walk, pool + layout_of(walk)->pool_size + index * sizeof pool)
                      : 0;
}

static bool read_method(struct generated_walk *walk, uintptr_t address, struct java_method *method)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    method->body = address % sizeof address == 0 ? hotspot_get(walk, address, jvm->method_body) : 0;
    method->pool = hotspot_get(walk, method->body, jvm->body_pool);
    uint64_t name_index = hotspot_get(walk, method->body, jvm->body_name);
    method->holder = hotspot_get(walk, method->pool, jvm->pool_class);
    method->name = constant(walk, method->pool, name_index);
    method->class_name = hotspot_get(walk, method->holder, jvm->class_name);
    return method->name != 0 && method->class_name != 0;
}

/* One to five bytes, of which all but the last are 192 or more. */
static uint32_t take_number(struct generated_walk *walk, uintptr_t *at)
{
    uint32_t number = 0;
    for (int shift = 0; shift <= 24; shift += 6) {
        uint32_t byte = (uint32_t)reader_number(walk, (*at)++, 1);
        number += (byte - layout_of(walk)->number_bias) << shift;
        if (byte < 192)
            break;
    }
    return number;
}

static uint32_t take_signed(struct generated_walk *walk, uintptr_t *at)
{
    uint32_t number = take_number(walk, at);
    return number >> 1 ^ -(number & 1);
}

/* The line of a bytecode, by its index; or 0. The table follows the code, as pairs of steps. */
static int32_t find_line(struct generated_walk *walk, uintptr_t body, uint64_t wanted)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    uint64_t code_size = hotspot_get(walk, body, jvm->body_code_size);
    if (wanted >= code_size || !(hotspot_get(walk, body, jvm->body_flags) & HAS_LINES))
        return 0;
    uintptr_t at = body + jvm->body_size + code_size;
    uint32_t index = 0, line = 0, best_index = 0, best_line = 0;
    for (int left = MOST_PAIRS; left > 0; left--) {
        uint32_t pair = (uint32_t)reader_number(walk, at++, 1);
        if (pair == 0)
            break;
        index += pair == LONG_PAIR ? take_signed(walk, &at) : pair >> 3;
        line += pair == LONG_PAIR ? take_signed(walk, &at) : pair & 7;
        if (index <= wanted && index >= best_index) {
            best_index = index;
            best_line = line;
        }
    }
    return (uint16_t)best_line;
}

static void add_symbol(struct generated_text *text, struct generated_walk *walk, uintptr_t symbol)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    generated_text_read(text, walk, symbol + jvm->symbol_text.place,
                        hotspot_get(walk, symbol, jvm->symbol_length));
}

/* "java.util.HashMap.get", in "java/util/HashMap.java". */
static bool describe(struct generated_walk *walk, const struct java_method *method,
                     struct generated_function *function)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    struct generated_text *name = &function->name;
    add_symbol(name, walk, method->class_name);
    /* A hidden class, as a lambda's, has its address in its name. */
    const char *address = strchr(name->bytes, '+');
    if (address != NULL && strncmp(address, "+0x", 3) == 0)
        name->length = (size_t)(address - name->bytes);
    uintptr_t file =
        constant(walk, method->pool,
                 jvm->pool_file.size ? hotspot_get(walk, method->pool, jvm->pool_file)
                                     : hotspot_get(walk, method->holder, jvm->class_file));
    const char *slash = strrchr(name->bytes, '/');
    if (file != 0 && slash != NULL)
        generated_text_add(&function->file, name->bytes, (size_t)(slash + 1 - name->bytes));
    add_symbol(&function->file, walk, file);
    size_t class_length = name->length;
    generated_text_add(name, ".", 1);
    add_symbol(name, walk, method->name);
    bool is_sound = class_length > 0 && name->length > class_length + 1;
    for (size_t i = 0; i < name->length; i++) {
        is_sound &= (uint8_t)name->bytes[i] >= ' ';
        if (name->bytes[i] == '/')
            name->bytes[i] = '.';
    }
    function->start_line = find_line(walk, method->body, 0);
    return is_sound;
}

/* A class that is loaded after another was unloaded may get all the same addresses, so its name is
 * part of the id. */
static __attribute__((noinline)) uint64_t name_method(struct generated_walk *walk,
                                                      uintptr_t address)
{
    uint64_t key = reader_recent_key(walk, reader_mix(0, address));
    uint64_t id = memo_find(walk->runtimes->recent, key);
    struct java_method method;
    if (id != 0 && walk->host->knows(walk, id))
        return id;
    if (!read_method(walk, address, &method))
        return 0;
    const struct hotspot_layout *jvm = layout_of(walk);
    uint64_t hash = reader_mix(reader_mix(reader_mix(0, address), method.name), method.class_name);
    uintptr_t text = method.class_name + jvm->symbol_text.place;
    size_t length = hotspot_get(walk, method.class_name, jvm->symbol_length);
    for (size_t at = 0; at < length && at < GENERATED_MAX_TEXT; at += sizeof hash)
        hash =
            reader_mix(hash, reader_number(walk, text + at,
                                           length - at < sizeof hash ? length - at : sizeof hash));
    id = reader_id(hash);
    if (!walk->host->knows(walk, id)) {
        struct generated_function function = {0};
        if (!describe(walk, &method, &function))
            return 0;
        walk->host->define_function(walk, id, &function);
    }
    memo_set(walk->runtimes->recent, key, id);
    return id;
}

uint64_t hotspot_name_interpreted(struct generated_walk *walk, uintptr_t method, uintptr_t bytecode)
{
    struct generated_call call = {.function = name_method(walk, method)};
    if (call.function == 0)
        return 0;
    uint64_t id = reader_id(reader_mix(reader_mix(0, call.function), bytecode));
    if (!walk->host->knows(walk, id)) {
        uintptr_t body = hotspot_get(walk, method, layout_of(walk)->method_body);
        call.line = find_line(walk, body, bytecode - body - layout_of(walk)->body_size);
        walk->host->define_site(walk, id, &call, 1);
    }
    return id;
}

/* What a compiled method keeps for going back to the interpreter. */
struct java_debug_data {
    struct span places; /* One for each call, by its return address. */
    uintptr_t scopes, methods;
};

static struct java_debug_data find_debug_data(struct generated_walk *walk, uintptr_t header)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    bool is_apart = jvm->immutable_data.size != 0;
    uintptr_t base = is_apart ? hotspot_get(walk, header, jvm->immutable_data) : header;
    struct java_debug_data data = {
        {base + hotspot_get(walk, header, jvm->places_offset),
         base +
             hotspot_get(walk, header, is_apart ? jvm->scopes_offset : jvm->dependencies_offset)},
        jvm->scopes_begin.size != 0 ? hotspot_get(walk, header, jvm->scopes_begin)
                                    : base + hotspot_get(walk, header, jvm->scopes_offset),
        header + hotspot_get(walk, header, jvm->metadata_offset),
    };
    if (jvm->mutable_data.size != 0)
        data.methods = hotspot_get(walk, header, jvm->mutable_data) +
                       hotspot_get(walk, header, jvm->relocation_size);
    else if (is_apart)
        data.methods += hotspot_get(walk, header, jvm->data_offset);
    return data;
}

/* The offset of the innermost scope of the call that returns to `offset`, or 0. */
static uint64_t find_scope(struct generated_walk *walk, struct span places, int64_t offset)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    uint64_t high = jvm->place_size != 0 ? (places.end - places.start) / jvm->place_size : 0;
    for (uint64_t low = 0; low < high && high < MOST_PLACES;) {
        uint64_t middle = low + (high - low) / 2;
        uintptr_t place = places.start + middle * jvm->place_size;
        int32_t found = (int32_t)hotspot_get(walk, place, jvm->place_pc);
        if (found == offset)
            return hotspot_get(walk, place, jvm->place_scope);
        if (found < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* Returns how many calls there are, or 0 unless they lead to the method that was compiled. */
static size_t read_inlined(struct generated_walk *walk, const struct hotspot_blob *blob,
                           uintptr_t pc, struct generated_call *calls)
{
    const struct hotspot_layout *jvm = layout_of(walk);
    struct java_debug_data data = find_debug_data(walk, blob->header);
    uint64_t scope = find_scope(walk, data.places, (int64_t)(pc - blob->code.start));
    uintptr_t method = 0;
    size_t count = 0;
    for (; scope != 0 && count < GENERATED_MAX_CALLS; count++) {
        uintptr_t at = data.scopes + scope;
        scope = take_number(walk, &at);
        uint64_t index = take_number(walk, &at) - 1;
        uint32_t bytecode = take_number(walk, &at);
        method = reader_word(walk, data.methods + index * sizeof method);
        calls[count].function = name_method(walk, method);
        calls[count].line = find_line(walk, hotspot_get(walk, method, jvm->method_body),
                                      bytecode > 0 ? bytecode - 1 : 0);
        if (calls[count].function == 0)
            return 0;
    }
    return scope == 0 && method == hotspot_get(walk, blob->header, jvm->method) ? count : 0;
}

static __attribute__((noinline)) bool define_stub(struct generated_walk *walk, uint64_t id,
                                                  uintptr_t name)
{
    struct generated_function function = {0};
    generated_text_read(&function.name, walk, name, SIZE_MAX);
    if (function.name.length > 0)
        walk->host->define_function(walk, id, &function);
    return function.name.length > 0;
}

uint64_t hotspot_name_code(struct generated_walk *walk, const struct hotspot_blob *blob,
                           uintptr_t address, bool is_call)
{
    static const char compiled[] = "nmethod", wrapper[] = "native nmethod";
    const struct hotspot_layout *jvm = layout_of(walk);
    uintptr_t kind = hotspot_get(walk, blob->header, jvm->blob_name);
    uint64_t hash = reader_mix(reader_mix(0, kind), is_call ? address : blob->header);
    uint64_t id = reader_id(reader_mix(hash, hotspot_get(walk, blob->header, jvm->compile_id)));
    if (walk->host->knows(walk, id))
        return id;
    if (!reader_text_is(walk, kind, compiled, sizeof compiled - 1) &&
        !reader_text_is(walk, kind, wrapper, sizeof wrapper - 1))
        return define_stub(walk, id, kind) ? id : 0;

    struct generated_call calls[GENERATED_MAX_CALLS];
    size_t count = is_call ? read_inlined(walk, blob, address + 1, calls) : 0;
    if (count == 0)
        calls[count++] = (struct generated_call){
            .function = name_method(walk, hotspot_get(walk, blob->header, jvm->method))};
    if (calls[0].function == 0)
        return 0;
    walk->host->define_site(walk, id, calls, count);
    return id;
}
