/* An input is a line of name=value options, then a profile. Every report is made from them, and
 * none may hold a control character. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "profile/formats/read.h"
#include "report/print/picture.h"
#include "report/print/print.h"

static void print_source(struct text_output *output, const struct view *view)
{
    struct pattern *all = pattern_compile(".", NULL);
    struct listing listing;
    listing_build(&listing, view, all, SOURCE_CONFINED);
    print_listing(output, view, &listing);
    print_listing_json(output, view, &listing);
    listing_free(&listing);
    pattern_destroy(all);
}

static void print_all(const struct view *view)
{
    void (*const printers[])(struct text_output *, const struct view *) = {
        print_top,  print_top_json,  print_traces, print_traces_json,
        print_tags, print_tags_json, print_raw,    print_comments,
    };
    struct text_output output = {0};
    for (size_t i = 0; i < COUNT_OF(printers); i++)
        printers[i](&output, view);
    print_tree(&output, view, NULL);
    print_tree_json(&output, view, NULL);
    if (view->options.granularity == GRANULARITY_LINES)
        print_source(&output, view);
    struct diff diff;
    diff_build(&diff, view, NULL);
    print_diff(&output, &diff);
    print_diff_json(&output, &diff);
    diff_free(&diff);
    picture_dot(&output.text, view);
    picture_flame(&output.text, view, view->options.sort == SORT_CUM);
    for (size_t i = 0; i < output.text.size; i++) {
        unsigned char byte = output.text.data[i];
        if (byte < ' ' && byte != '\n' && byte != '\t')
            abort();
    }
    buffer_free(&output.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = size > 0 ? memchr(data, '\n', size) : NULL;
    if (newline == NULL)
        return 0;
    char *line = xstrndup((const char *)data, newline - data);
    struct view_options options = view_options_default();
    for (char *rest = line; rest != NULL;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        struct error err;
        view_options_set(&options, name, value, &err);
    }
    struct profile *profile = profile_read(newline + 1, data + size - newline - 1, NULL, NULL);
    struct view view;
    if (profile != NULL && view_adopt(&view, profile, &options, NULL, NULL)) {
        print_all(&view);
        view_close(&view);
    }
    free(line);
    return 0;
}
