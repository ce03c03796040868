/* layouts.h: what is known of the runtimes in one process. Its threads share it without a lock. */
#ifndef SONDE_UNWIND_GENERATED_LAYOUTS_H
#define SONDE_UNWIND_GENERATED_LAYOUTS_H

#include <stdatomic.h>

#include "unwind/span.h"

/* Each row is our name for a field of HotSpot's, and its names there as "TYPE.FIELD" with a space
 * after each. Versions differ in which they have. */
#define EACH_HOTSPOT_FIELD(X)                                                                      \
    X(major_version, "Abstract_VM_Version._vm_major_version ")                                     \
    X(heaps, "CodeCache._heaps ")                                                                  \
    X(only_heap, "CodeCache._heap ")                                                               \
    X(array_length, "GrowableArrayBase._len GenericGrowableArray._len ")                           \
    X(array_items, "GrowableArray<int>._data ")                                                    \
    X(heap_memory, "CodeHeap._memory ")                                                            \
    X(heap_segments, "CodeHeap._segmap ")                                                          \
    X(heap_shift, "CodeHeap._log2_segment_size ")                                                  \
    X(space_low, "VirtualSpace._low ")                                                             \
    X(space_high, "VirtualSpace._high ")                                                           \
    X(space_limit, "VirtualSpace._high_boundary ")                                                 \
    X(block_used, "HeapBlock::Header._used ")                                                      \
    X(interpreter, "AbstractInterpreter._code ")                                                   \
    X(queue_start, "StubQueue._stub_buffer ")                                                      \
    X(queue_size, "StubQueue._buffer_limit ")                                                      \
    X(blob_name, "CodeBlob._name ")                                                                \
    X(blob_size, "CodeBlob._size ")                                                                \
    X(frame_words, "CodeBlob._frame_size ")                                                        \
    X(frame_complete, "CodeBlob._frame_complete_offset ")                                          \
    X(code_begin, "CodeBlob._code_begin ")                                                         \
    X(code_offset, "CodeBlob._code_offset ")                                                       \
    X(data_offset, "CodeBlob._data_offset ")                                                       \
    X(mutable_data, "CodeBlob._mutable_data ")                                                     \
    X(relocation_size, "CodeBlob._relocation_size ")                                               \
    X(method, "nmethod._method CompiledMethod._method ")                                           \
    X(compile_id, "nmethod._compile_id ")                                                          \
    X(immutable_data, "nmethod._immutable_data ")                                                  \
    X(metadata_offset, "nmethod._metadata_offset ")                                                \
    X(places_offset, "nmethod._scopes_pcs_offset ")                                                \
    X(dependencies_offset, "nmethod._dependencies_offset ")                                        \
    X(scopes_offset, "nmethod._scopes_data_offset ")                                               \
    X(scopes_begin, "CompiledMethod._scopes_data_begin ")                                          \
    X(place_pc, "PcDesc._pc_offset ")                                                              \
    X(place_scope, "PcDesc._scope_decode_offset ")                                                 \
    X(method_body, "Method._constMethod ")                                                         \
    X(body_pool, "ConstMethod._constants ")                                                        \
    X(body_flags, "ConstMethod._flags ConstMethod._flags._flags ")                                 \
    X(body_code_size, "ConstMethod._code_size ")                                                   \
    X(body_name, "ConstMethod._name_index ")                                                       \
    X(pool_class, "ConstantPool._pool_holder ")                                                    \
    X(pool_file, "ConstantPool._source_file_name_index ")                                          \
    X(class_file, "InstanceKlass._source_file_name_index ")                                        \
    X(class_name, "Klass._name ")                                                                  \
    X(symbol_length, "Symbol._length ")                                                            \
    X(symbol_text, "Symbol._body ")

struct hotspot_field {
    uintptr_t place; /* Its offset, or the address of a static one. */
    uint8_t size;    /* 0 if this version has none. */
};

struct hotspot_heap {
    struct span reserved;
    _Atomic uintptr_t end; /* Up to here it has memory, which it never gives back. */
    uintptr_t header, segments;
    unsigned shift;
};

#define HOTSPOT_FIELD_MEMBER(name, theirs) struct hotspot_field name;
struct hotspot_layout {
    EACH_HOTSPOT_FIELD(HOTSPOT_FIELD_MEMBER)
    size_t block_size, pool_size, body_size, place_size;
    unsigned number_bias; /* Added to each byte of a compressed number. */
    struct hotspot_heap code[4];
    _Atomic uintptr_t interpreter_start, interpreter_end;
};

/* The same for V8's constants: the symbols' names after "v8dbg_". */
#define EACH_V8_CONSTANT(X)                                                                        \
    X(word_size, "TaggedSize ")                                                                    \
    X(frame_context, "off_fp_context ")                                                            \
    X(frame_function, "off_fp_function ")                                                          \
    X(wasm_frame, "frametype_WasmFrame ")                                                          \
    X(map_type, "class_Map__instance_type__uint16_t ")                                             \
    X(shared_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE ")                          \
    X(scope_type, "type_ScopeInfo__SCOPE_INFO_TYPE ")                                              \
    X(script_type, "type_Script__SCRIPT_TYPE ")                                                    \
    X(function_shared, "class_JSFunction__shared__SharedFunctionInfo ")                            \
    X(function_context, "class_JSFunction__context__Context ")                                     \
    X(shared_scope, "class_SharedFunctionInfo__name_or_scope_info__Object "                        \
                    "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_ "                \
                    "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_ ")     \
    X(shared_script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject "                 \
                     "class_SharedFunctionInfo__script__HeapObject "                               \
                     "class_SharedFunctionInfo__script__Tagged_HeapObject_ ")                      \
    X(scope_locals, "scopeinfo_idx_ncontextlocals ")                                               \
    X(script_source, "class_Script__source__Object ")                                              \
    X(script_name, "class_Script__name__Object ")                                                  \
    X(script_line_ends, "class_Script__line_ends__Object ")                                        \
    X(first_other_type, "FirstNonstringType ")                                                     \
    X(string_length, "class_String__length__int32_t ")                                             \
    X(string_contents, "class_SeqOneByteString__chars__char ")                                     \
    X(string_form_mask, "StringRepresentationMask ")                                               \
    X(one_byte, "OneByteStringTag ")                                                               \
    X(plain_form, "SeqStringTag ")                                                                 \
    X(joined_form, "ConsStringTag ")                                                               \
    X(sliced_form, "SlicedStringTag ")                                                             \
    X(external_form, "ExternalStringTag ")

#define V8_CONSTANT_MEMBER(name, theirs) int32_t name;
struct v8_layout {
    EACH_V8_CONSTANT(V8_CONSTANT_MEMBER)
    int32_t regexp_frame;         /* Or -1. */
    _Atomic uintptr_t shared_map; /* The latest that was found to be of `shared_type`. */
};

enum runtime_state { RUNTIME_UNSEEN, RUNTIME_READABLE, RUNTIME_UNREADABLE };

/* A torn entry fails its check. */
struct generated_memo {
    _Atomic uint64_t check, value;
};

enum { GENERATED_DESCRIPTORS = 4, GENERATED_MEMOS = 2048 };

struct generated_runtimes {
    _Atomic int64_t next_search_ns; /* INT64_MAX during a search, and when none is needed. */
    int searches;
    _Atomic bool has_searched_for_module;
    _Atomic enum runtime_state hotspot_state, v8_state;
    _Atomic uintptr_t descriptors[GENERATED_DESCRIPTORS]; /* Of GDB's interface. */
    struct hotspot_layout hotspot;
    struct v8_layout v8;
    struct generated_memo recent[GENERATED_MEMOS], lasting[GENERATED_MEMOS];
};

#endif
