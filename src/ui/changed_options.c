#include "ui/changed_options.h"

#include <string.h>

void changed_options_visit(const struct view_options *options, changed_option_visitor *visit,
                           void *context)
{
    const struct option_group *const groups[] = {&view_display_group, &view_filter_group};
    const struct view_options defaults = view_options_default();
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        OPTION_EACH (spec, groups[i]) {
            struct buffer value = {0};
            struct buffer usual = {0};
            option_put_value(&value, spec, options);
            option_put_value(&usual, spec, &defaults);
            bool is_on = spec->kind == OPTION_FLAG && strcmp(buffer_text(&value), "true") == 0;
            if (strcmp(buffer_text(&value), buffer_text(&usual)) != 0)
                visit(context, spec->name, is_on ? NULL : value.data);
            buffer_free(&usual);
            buffer_free(&value);
        }
    }
}
