/* shown_stack.h: a stack as thread dumps and crashes show it. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_SHOWN_STACK_H
#define SONDE_COLLECTOR_OUTPUT_SHOWN_STACK_H

#include "collector/store/dictionary.h"

bool shown_frame_is_python(struct dictionary *dictionary, uint64_t frame);

/* As dictionary_stack, but one with Python frames loses the interpreter's own, apart from a leaf
 * that has crashed. May read debug files: hold no lock. */
size_t shown_stack(struct dictionary *dictionary, uint32_t stack, bool has_crashed,
                   uint64_t frames[DICTIONARY_MAX_FRAMES]);

#endif
