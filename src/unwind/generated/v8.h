/* v8.h: the frames of V8, as in Node.js, by the constants that it exports for debuggers.
 * Signal-safe. */
#ifndef SONDE_UNWIND_GENERATED_V8_H
#define SONDE_UNWIND_GENERATED_V8_H

#include "unwind/generated/exports.h"

/* Fills in the process's layout, if this object has V8. */
enum runtime_state v8_read_layout(struct generated_walk *walk, const struct exports *object);

/* Declines a frame that is not V8's. Its stubs and its interpreter add no frame, so their time is
 * that of the function which they work for. */
enum unwind_crossing v8_cross(struct generated_walk *walk, struct unwind *unwind, uintptr_t address,
                              bool in_module);

/* The rest is shared by its files. A word is a pointer plus 1, or has a number in its upper half.
 */

static inline bool v8_is_pointer(uint64_t word)
{
    return word % 8 == 1;
}

static inline uint64_t v8_field(struct generated_walk *walk, uint64_t object, int64_t offset)
{
    return v8_is_pointer(object) ? reader_word(walk, object - 1 + (uint64_t)offset) : 0;
}

/* The id of a function object's frame, which it defines; or 0 if `function` is none. */
uint64_t v8_name_function(struct generated_walk *walk, uint64_t function);

#endif
