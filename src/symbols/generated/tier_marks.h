/* tier_marks.h: runtimes mark a name with the compiler that made the code, which would split one
 * function into several. Any thread. */
#ifndef SONDE_SYMBOLS_GENERATED_TIER_MARKS_H
#define SONDE_SYMBOLS_GENERATED_TIER_MARKS_H

#include "symbols/common/module.h"

/* Cuts `name` up in place. The result has a file and a line only if the name ended in them. */
struct symbol_frame tier_marks_remove(char *name);

#endif
