/* stack_functions.h: the functions in a history's stacks, worked out as they are asked for.
 * A function is known by its name. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_STACK_FUNCTIONS_H
#define SONDE_REPORT_HISTORY_STACK_FUNCTIONS_H

#include "history/file/names.h"

/* How much a name tells of the place in the program, from most to least. */
enum function_worth {
    WORTH_UNJUDGED,
    WORTH_OWN,
    WORTH_UNNAMED,
    WORTH_MAIN,
    WORTH_SYSTEM,
    WORTH_INTERNAL, /* An allocator, a lock or a wait: what it calls is no better. */
};

struct stack_function {
    enum function_worth worth;
    bool is_in_system_file;
};

struct stack_functions {
    const struct history_names *names;
    struct intern texts; /* Numbers the functions. */
    VEC(struct stack_function) all;
    uint32_t *by_record; /* Plus 1. */
    uint32_t *starts;    /* By location, in `runs`: a count and then the functions. */
    VEC(uint32_t) runs;
    VEC(uint32_t) path;
    bool has_python; /* Its interpreter then counts as a file of the system's. */
};

struct function_list {
    const uint32_t *items; /* Innermost first. Valid until the next call. */
    size_t count;
};

void stack_functions_init(struct stack_functions *functions, const struct history_names *names);
void stack_functions_free(struct stack_functions *functions);

/* Never empty. */
struct function_list stack_functions_at(struct stack_functions *functions, uint32_t location);

/* The program's own functions in a stack, or else only its leaf. */
struct function_list stack_functions_of(struct stack_functions *functions, uint32_t stack);

enum function_worth stack_function_worth(struct stack_functions *functions, uint32_t function);

#endif
