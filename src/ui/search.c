#include "ui/search.h"

#include <string.h>

#include "base/memory.h"

struct search_query search_start(const char *text)
{
    struct search_query search = {.text = text};
    if (text != NULL) {
        search.any_case = strpbrk(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == NULL;
        char *expression = xasprintf("%s%s", search.any_case ? "(?i)" : "", text);
        search.pattern = pattern_compile(expression, NULL);
        free(expression);
    }
    return search;
}

bool search_finds(const struct search_query *search, const char *name)
{
    return search->text == NULL ||
           (search->any_case ? strcasestr(name, search->text) : strstr(name, search->text)) ||
           pattern_matches(search->pattern, name);
}

void search_end(struct search_query *search)
{
    pattern_destroy(search->pattern);
}
