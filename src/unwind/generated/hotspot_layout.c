/* Reads gHotSpotVMStructs and gHotSpotVMTypes. Signal-safe. */
#include <string.h>

#include "unwind/generated/hotspot.h"

enum { MOST_ENTRIES = 4000, FIRST_WITH_BIAS = 20, LARGEST_SHIFT = 16, LARGEST_OFFSET = 4096 };

/* The names are not pointers, which would be relocated at every start. */
#define FIELD_NAMES(name, theirs) theirs "\0"
static const char field_names[] = EACH_HOTSPOT_FIELD(FIELD_NAMES);

static uint64_t exported(struct generated_walk *walk, const struct exports *jvm, const char *name)
{
    return reader_word(walk, exports_find(jvm, "gHotSpotVM", name));
}

static bool is_listed(const char *list, const struct generated_text *word)
{
    for (; *list != '\0'; list = strchr(list, ' ') + 1)
        if (strncmp(list, word->bytes, word->length) == 0 && list[word->length] == ' ')
            return true;
    return false;
}

static uint8_t size_of_type(struct generated_walk *walk, uintptr_t name)
{
    struct generated_text type = {0};
    generated_text_read(&type, walk, name, SIZE_MAX);
    if (strchr(type.bytes, '*') != NULL || is_listed("address ", &type))
        return sizeof(uintptr_t);
    if (is_listed("u2 int16_t uint16_t short ", &type) || strcmp(type.bytes, "unsigned short") == 0)
        return sizeof(uint16_t);
    return is_listed("bool u1 ", &type) ? 1 : sizeof(uint32_t);
}

static void read_fields(struct generated_walk *walk, const struct exports *jvm, uintptr_t entry)
{
    uint64_t stride = exported(walk, jvm, "StructEntryArrayStride");
    uint64_t owner_at = exported(walk, jvm, "StructEntryTypeNameOffset");
    uint64_t name_at = exported(walk, jvm, "StructEntryFieldNameOffset");
    uint64_t type_at = exported(walk, jvm, "StructEntryTypeStringOffset");
    uint64_t is_static_at = exported(walk, jvm, "StructEntryIsStaticOffset");
    uint64_t offset_at = exported(walk, jvm, "StructEntryOffsetOffset");
    uint64_t address_at = exported(walk, jvm, "StructEntryAddressOffset");
    for (int left = MOST_ENTRIES; left > 0; left--, entry += stride) {
        uintptr_t owner = reader_word(walk, entry + owner_at);
        uintptr_t member = reader_word(walk, entry + name_at);
        struct generated_text name = {0};
        if (owner == 0)
            return;
        generated_text_read(&name, walk, owner, SIZE_MAX);
        generated_text_add(&name, ".", 1);
        generated_text_read(&name, walk, member, SIZE_MAX);
        char *field = (char *)&walk->runtimes->hotspot;
        for (const char *names = field_names; *names != '\0'; names += strlen(names) + 1) {
            if (is_listed(names, &name)) {
                bool is_static = reader_number(walk, entry + is_static_at, sizeof(int32_t)) != 0;
                uintptr_t place = reader_word(walk, entry + (is_static ? address_at : offset_at));
                *(struct hotspot_field *)field = (struct hotspot_field){
                    place, size_of_type(walk, reader_word(walk, entry + type_at))};
            }
            field += sizeof(struct hotspot_field);
        }
    }
}

static void read_sizes(struct generated_walk *walk, const struct exports *jvm)
{
    struct hotspot_layout *layout = &walk->runtimes->hotspot;
    uint64_t stride = exported(walk, jvm, "TypeEntryArrayStride");
    uint64_t name_at = exported(walk, jvm, "TypeEntryTypeNameOffset");
    uint64_t size_at = exported(walk, jvm, "TypeEntrySizeOffset");
    uintptr_t entry = exported(walk, jvm, "Types");
    for (int left = MOST_ENTRIES; left > 0; left--, entry += stride) {
        struct generated_text name = {0};
        size_t size = reader_word(walk, entry + size_at) % LARGEST_OFFSET;
        generated_text_read(&name, walk, reader_word(walk, entry + name_at), SIZE_MAX);
        if (name.length == 0)
            return;
        if (strcmp(name.bytes, "HeapBlock") == 0)
            layout->block_size = size;
        else if (strcmp(name.bytes, "ConstantPool") == 0)
            layout->pool_size = size;
        else if (strcmp(name.bytes, "ConstMethod") == 0)
            layout->body_size = size;
        else if (strcmp(name.bytes, "PcDesc") == 0)
            layout->place_size = size;
    }
}

static bool is_complete(const struct hotspot_layout *jvm)
{
    bool lists_heaps = jvm->heaps.size && jvm->array_length.size && jvm->array_items.size;
    return (lists_heaps || jvm->only_heap.size) && jvm->heap_memory.size &&
           jvm->heap_segments.size && jvm->heap_shift.size && jvm->space_low.size &&
           jvm->space_high.size && jvm->space_limit.size && jvm->block_used.size &&
           jvm->interpreter.size && jvm->queue_start.size && jvm->queue_size.size &&
           jvm->blob_name.size && jvm->blob_size.size && jvm->frame_words.size &&
           jvm->frame_complete.size && (jvm->code_begin.size || jvm->code_offset.size) &&
           jvm->method.size && jvm->compile_id.size && jvm->method_body.size &&
           jvm->body_pool.size && jvm->body_name.size && jvm->body_code_size.size &&
           jvm->pool_class.size && jvm->class_name.size && jvm->symbol_length.size &&
           jvm->symbol_text.size && jvm->block_size && jvm->pool_size && jvm->body_size;
}

/* False until the JVM has made them all, which it does before it generates any code. */
static bool read_heaps(struct generated_walk *walk, struct hotspot_layout *jvm)
{
    uintptr_t list = hotspot_get(walk, 0, jvm->heaps);
    uintptr_t items = list ? hotspot_get(walk, list, jvm->array_items) : jvm->only_heap.place;
    size_t count = list ? hotspot_get(walk, list, jvm->array_length) : 1;
    for (size_t i = 0; i < count && i < sizeof jvm->code / sizeof *jvm->code; i++) {
        struct hotspot_heap *heap = &jvm->code[i];
        heap->header = reader_word(walk, items + i * sizeof items);
        uintptr_t memory = heap->header + jvm->heap_memory.place;
        heap->reserved = (struct span){hotspot_get(walk, memory, jvm->space_low),
                                       hotspot_get(walk, memory, jvm->space_limit)};
        heap->segments = hotspot_get(walk, heap->header + jvm->heap_segments.place, jvm->space_low);
        heap->shift = hotspot_get(walk, heap->header, jvm->heap_shift) % LARGEST_SHIFT;
        if (heap->reserved.start == 0 || heap->segments == 0)
            return false;
    }
    return count > 0 && hotspot_get(walk, 0, jvm->interpreter) != 0;
}

enum runtime_state hotspot_read_layout(struct generated_walk *walk, const struct exports *object)
{
    struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    uintptr_t entries = exported(walk, object, "Structs");
    /* Some builds fill these in as the library is loaded, in this order. */
    if (entries == 0 || exported(walk, object, "LongConstantEntryArrayStride") == 0)
        return RUNTIME_UNSEEN;
    if (!is_complete(jvm)) {
        read_fields(walk, object, entries);
        read_sizes(walk, object);
    }
    if (!is_complete(jvm))
        return walk->copies_left > 0 ? RUNTIME_UNREADABLE : RUNTIME_UNSEEN;
    /* The JVM of Java 8 has one heap, and calls itself version 25. */
    jvm->number_bias =
        jvm->heaps.size != 0 && hotspot_get(walk, 0, jvm->major_version) >= FIRST_WITH_BIAS;
    return read_heaps(walk, jvm) ? RUNTIME_READABLE : RUNTIME_UNSEEN;
}
