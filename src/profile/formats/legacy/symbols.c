/* The names that `jeprof --raw` and `google-pprof --raw` put before a profile: "--- symbol",
 * "binary=PATH", lines of "0xADDRESS NAME", "---", and a line that says what kind follows. */
#include "profile/formats/readers.h"

#include <string.h>

#include "base/map.h"

#define INLINE_MARK "--"

bool legacy_skip_symbols(struct text_reader *reader)
{
    text_next(reader);
    while (text_next(reader) != NULL && !text_starts_with(reader->line, "---"))
        continue;
    if (text_next(reader) == NULL || !text_starts_with(reader->line, "--- "))
        return error_set(reader->err, "the text is cut short (a truncated file): no profile "
                                      "follows the names under '" LEGACY_SYMBOLS_HEADING "'");
    return true;
}

static const char *end_of_name(const char *name)
{
    const char *mark = strstr(name, INLINE_MARK);
    size_t length = strlen("operator");
    while (mark && (size_t)(mark - name) >= length && text_starts_with(mark - length, "operator"))
        mark = strstr(mark + strlen(INLINE_MARK), INLINE_MARK);
    return mark ? mark : name + strlen(name);
}

/* `names` is a function, and then those inlined into it. */
static void name_location(struct profile *profile, struct profile_location *location,
                          const char *names)
{
    location->first_line = profile->lines.count;
    while (*names != '\0') {
        const char *end = end_of_name(names);
        VEC_PUSH(&profile->lines, {.function = read_add_function(profile, names, end - names)});
        names = *end == '\0' ? end : end + strlen(INLINE_MARK);
    }
    location->line_count = profile->lines.count - location->first_line;
    struct profile_line *lines = profile->lines.items + location->first_line;
    for (size_t low = 0, high = location->line_count; low + 1 < high; low++, high--) {
        struct profile_line outer = lines[low];
        lines[low] = lines[high - 1];
        lines[high - 1] = outer;
    }
}

/* A mapping is left to be named from its file only if some of its addresses have no name. */
static void mark_named_mappings(struct profile *profile)
{
    VEC_EACH (mapping, &profile->mappings)
        mapping->has_functions = true;
    VEC_EACH (location, &profile->locations)
        if (location->line_count == 0 && location->mapping != PROFILE_NO_MAPPING)
            profile->mappings.items[location->mapping].has_functions = false;
}

void legacy_apply_symbols(struct text_reader *reader, struct profile *profile)
{
    struct intern names = {0};
    struct map by_address = {0};
    text_next(reader);
    while (text_next(reader) != NULL && !text_starts_with(reader->line, "---")) {
        const char *at = reader->line;
        uint64_t address = 0;
        if (text_starts_with(at, "0x") && scan_hex(&at, &address) && *at != '\0')
            map_insert(&by_address, address)->value =
                intern_add_text(&names, at + strspn(at, " \t"));
        else if (strchr(at, '=') == NULL)
            text_skip(reader);
    }
    VEC_EACH (location, &profile->locations) {
        /* Locations are one less than the addresses in the file, and the names may be of either. */
        const struct map_entry *entry = map_find(&by_address, location->address);
        entry = entry ? entry : map_find(&by_address, location->address + 1);
        if (entry != NULL && location->line_count == 0)
            name_location(profile, location, intern_data(&names, entry->value));
    }
    mark_named_mappings(profile);
    map_free(&by_address);
    intern_free(&names);
}
