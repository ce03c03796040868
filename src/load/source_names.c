/* Remote symbol lookup: the server that gave a profile of addresses is asked for their names. */
#include "load/source_live.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"

/* Addresses in a request, to stay under servers' limits on bodies and on URLs. */
enum { POST_BATCH = 4096, GET_BATCH = 256, TIMEOUT_MS = 120000 };

struct symbol_lookup {
    struct profile *profile;
    const struct source_options *options;
    char *url;
    bool use_get; /* Go's default server refuses POST. */
    VEC(uint64_t) addresses;
    struct map functions; /* By address: the index + 1, or 0 until the server names it. */
};

/* Lines are "0xADDRESS NAME". */
static void read_answer(struct symbol_lookup *lookup, char *text)
{
    for (char *line = strsep(&text, "\r\n"); line != NULL; line = strsep(&text, "\r\n")) {
        char *name = line;
        uint64_t address = strncmp(line, "0x", 2) == 0 ? strtoull(line, &name, 16) : 0;
        struct map_entry *entry = map_find(&lookup->functions, address);
        size_t gap = strspn(name, " \t");
        if (entry == NULL || gap == 0 || name[gap] == '\0')
            continue;
        uint32_t string = profile_intern(lookup->profile, name + gap);
        struct profile_function function = {.name = string, .system_name = string};
        entry->value = 1 + profile_add_function(lookup->profile, function);
    }
}

/* Asks about some addresses from `*done` on, and moves it past them. */
static bool ask(struct symbol_lookup *lookup, size_t *done, struct error *err)
{
    size_t end = *done + (lookup->use_get ? GET_BATCH : POST_BATCH);
    struct buffer text = {0};
    if (lookup->use_get)
        buffer_printf(&text, "%.*s?", (int)strcspn(lookup->url, "?"), lookup->url);
    for (size_t i = *done; i < end && i < lookup->addresses.count; i++)
        buffer_printf(&text, "%s0x%" PRIx64, i > *done ? "+" : "", lookup->addresses.items[i]);

    struct fetch_request request = {
        .url = lookup->use_get ? buffer_text(&text) : lookup->url,
        .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
        .body = lookup->use_get ? NULL : text.data,
        .body_size = text.size,
        .timeout_ms = lookup->options->timeout > 0 ? lookup->options->timeout * 1000L : TIMEOUT_MS,
        .tls = lookup->options->tls,
    };
    struct fetch_response response = {0};
    bool good = fetch(&request, &response, err);
    if (good && response.status == 200) {
        read_answer(lookup, buffer_text(&response.body));
        *done = end;
    } else if (good && response.status == 405 && !lookup->use_get) {
        lookup->use_get = true;
    } else if (good) {
        good = error_set(err, "the server answered with status %d", response.status);
    }
    buffer_free(&response.body);
    buffer_free(&text);
    return good;
}

static bool needs_name(const struct profile *profile, const struct profile_location *location,
                       uint32_t except)
{
    if (location->address == 0 || location->line_count > 0)
        return false;
    return location->mapping == PROFILE_NO_MAPPING ||
           (location->mapping != except &&
            !profile->mappings.items[location->mapping].has_functions);
}

static void apply_names(struct symbol_lookup *lookup)
{
    struct profile *profile = lookup->profile;
    VEC_EACH (location, &profile->locations) {
        const struct map_entry *entry = map_find(&lookup->functions, location->address);
        if (entry == NULL || entry->value == 0 || location->line_count > 0)
            continue;
        location->first_line = profile->lines.count;
        location->line_count = 1;
        VEC_PUSH(&profile->lines, {.function = entry->value - 1});
        if (location->mapping != PROFILE_NO_MAPPING)
            profile->mappings.items[location->mapping].has_functions = true;
    }
}

void source_ask_for_names(struct profile *profile, const char *url, uint32_t except,
                          const struct source_options *options, struct warnings *warnings)
{
    struct symbol_lookup lookup = {.profile = profile, .options = options};
    lookup.url = source_sibling_url(url, strstr(url, "/pprof/") ? "symbol" : "symbolz");
    VEC_EACH (location, &profile->locations) {
        if (needs_name(profile, location, except) &&
            map_find(&lookup.functions, location->address) == NULL) {
            map_insert(&lookup.functions, location->address);
            VEC_PUSH(&lookup.addresses, location->address);
        }
    }
    struct error err;
    for (size_t done = 0; done < lookup.addresses.count;) {
        if (!ask(&lookup, &done, &err)) {
            warnings_add(warnings, "cannot look up symbols: %s", err.message);
            break;
        }
    }
    apply_names(&lookup);
    free(lookup.url);
    VEC_FREE(&lookup.addresses);
    map_free(&lookup.functions);
}
