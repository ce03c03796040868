/* Signal-safe. */
#include "python/layouts.h"

#include <stddef.h>

/* clang-format off */
static const struct python_layout layouts[PYTHON_NEWEST - PYTHON_OLDEST + 1] = {
    {.minor = 9,
     .finalizing = 16, .first_interpreter = 32, .next_interpreter = 0, .first_thread = 8,
     .next_thread = 8, .thread_id = 176, .top_frame = 24,
     .previous = 24, .code = 32, .position = 104,
     .first_line = 40, .file = 104, .name = 112, .lines = 120,
     .ascii_text = 48, .other_text = 72},
    {.minor = 10,
     .finalizing = 16, .first_interpreter = 32, .next_interpreter = 0, .first_thread = 8,
     .next_thread = 8, .thread_id = 176, .top_frame = 24,
     .previous = 24, .code = 32, .position = 96,
     .first_line = 40, .file = 104, .name = 112, .lines = 120,
     .ascii_text = 48, .other_text = 72},
    {.minor = 11,
     .finalizing = 24, .first_interpreter = 40, .next_interpreter = 0, .first_thread = 16,
     .next_thread = 8, .thread_id = 152, .top_frame = 56, .cframe_top = 8, .cframe_previous = 16,
     .previous = 48, .code = 32, .position = 56, .owner = 69,
     .first_line = 72, .file = 112, .name = 128, .lines = 136,
     .first_traceable = 168, .bytecode = 184,
     .ascii_text = 48, .other_text = 72},
    {.minor = 12,
     .finalizing = 24, .first_interpreter = 40, .next_interpreter = 0, .first_thread = 72,
     .next_thread = 8, .thread_id = 136, .top_frame = 56, .cframe_top = 0, .cframe_previous = 8,
     .previous = 8, .code = 0, .position = 56, .owner = 70, .entry_owner = 3,
     .first_line = 68, .file = 112, .name = 128, .lines = 136,
     .first_traceable = 176, .bytecode = 192,
     .ascii_text = 40, .other_text = 56},
    {.minor = 13,
     .finalizing = 32, .first_interpreter = 40, .next_interpreter = 64, .first_thread = 72,
     .next_thread = 8, .thread_id = 152, .top_frame = 72,
     .previous = 8, .code = 0, .position = 56, .owner = 70, .entry_owner = 3,
     .first_line = 68, .file = 112, .name = 128, .lines = 136,
     .first_traceable = 184, .bytecode = 200,
     .ascii_text = 40, .other_text = 56},
    {.minor = 14,
     .finalizing = 32, .first_interpreter = 40, .next_interpreter = 64, .first_thread = 72,
     .next_thread = 8, .thread_id = 152, .top_frame = 72,
     .previous = 8, .code = 0, .position = 56, .owner = 74, .entry_owner = 3,
     .first_line = 68, .file = 112, .name = 128, .lines = 136,
     .first_traceable = 192, .bytecode = 208,
     .ascii_text = 40, .other_text = 56},
    {.minor = 15,
     .finalizing = 32, .first_interpreter = 40, .next_interpreter = 64, .first_thread = 72,
     .next_thread = 8, .thread_id = 176, .top_frame = 72,
     .previous = 8, .code = 0, .position = 56, .owner = 74, .entry_owner = 3,
     .first_line = 68, .file = 112, .name = 128, .lines = 136,
     .first_traceable = 192, .bytecode = 208,
     .ascii_text = 40, .other_text = 56},
};
/* clang-format on */

const struct python_layout *python_layout_of(unsigned minor)
{
    return minor >= PYTHON_OLDEST && minor <= PYTHON_NEWEST ? &layouts[minor - PYTHON_OLDEST]
                                                            : NULL;
}
