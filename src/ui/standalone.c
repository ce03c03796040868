#include "ui/standalone.h"

#include <string.h>

#include "http/fetch.h"
#include "report/paths.h"
#include "ui/assets.h"
#include "ui/changed_options.h"
#include "ui/flame_json.h"

/* Each way up. The file is then a few megabytes at most: small enough to attach. */
enum { MOST_BOXES = 40000, FEWEST_PIXELS = 1024, MOST_PIXELS = 1 << 24 };

/* In base 64, as a security policy names the one script or style that it allows. */
static void put_digest(struct buffer *out, const struct web_asset *asset)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    buffer_puts(out, "'sha256-");
    for (size_t bit = 0; bit < 8 * sizeof asset->sha256; bit += 6) {
        size_t byte = bit / 8;
        unsigned next = byte + 1 < sizeof asset->sha256 ? asset->sha256[byte + 1] : 0;
        buffer_putc(out, digits[(asset->sha256[byte] << 8 | next) >> (10 - bit % 8) & 63]);
    }
    buffer_puts(out, "='");
}

/* The finest resolution whose boxes fit. */
static int64_t choose_pixels(struct flame *flame)
{
    struct buffer scratch = {0};
    struct flame_json_request request = {.pixels = FEWEST_PIXELS};
    do {
        scratch.size = 0;
        request.pixels *= 2;
    } while (request.pixels <= MOST_PIXELS &&
             flame_json_put(&(struct json){.out = &scratch}, flame, &request) <= MOST_BOXES);
    buffer_free(&scratch);
    return request.pixels / 2;
}

void standalone_put_graph(struct json *json, const char *key, const struct view *view,
                          bool inverted)
{
    struct flame flame;
    struct diff diff = {0};
    flame_open(&flame, view, inverted);
    struct flame_json_request request = {.pixels = choose_pixels(&flame)};
    if (view_base_key(view->profile) != INTERN_NONE) {
        diff_build(&diff, view, NULL);
        request.diff = &diff;
    }
    json_begin_object(json, key);
    json_string(json, "unit", view->unit);
    json_int(json, "total", view_scale(view, view->total));
    flame_json_put(json, &flame, &request);
    json_end_object(json);
    diff_free(&diff);
    flame_close(&flame);
}

static void put_note(void *json, const char *name, const char *value)
{
    char *note = value != NULL ? xasprintf("%s=%s", name, value) : xstrdup(name);
    json_string(json, NULL, note);
    free(note);
}

/* Without its folders and any password, since the file is for others. */
static void put_source_note(struct json *json, const char *name, const char *source)
{
    char *shown = fetch_public_url(source);
    put_note(json, name, path_base(shown));
    free(shown);
}

/* What the command was given: whoever opens the file has not seen it. */
static void put_notes(struct json *json, const struct view *view,
                      const struct standalone_request *request)
{
    json_begin_array(json, "notes");
    /* That of a comparison is the sum of its sides'. */
    if (view->profile->duration_ns > 0 && request->bases->count + request->diff_bases->count == 0 &&
        view_base_key(view->profile) == INTERN_NONE)
        json_string(json, NULL, text_duration(view->profile->duration_ns).text);
    VEC_EACH (base, request->bases)
        put_source_note(json, "base", *base);
    VEC_EACH (base, request->diff_bases)
        put_source_note(json, "diff_base", *base);
    if (request->normalize)
        put_note(json, "normalize", NULL);
    changed_options_visit(&view->options, put_note, json);
    json_end_array(json);
}

/* "redis-server, rec, peak: inuse_space". */
static char *title_of(const struct view *view, const struct standalone_request *request)
{
    const struct profile *profile = view->profile;
    char *source = fetch_public_url(request->source != NULL ? request->source : "");
    const char *parts[] = {
        profile->mappings.count > 0 ? profile_text(profile, profile->mappings.items[0].file) : "",
        source, request->profile_name != NULL ? request->profile_name : ""};
    struct buffer title = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i] != '\0' && strcmp(parts[i], "-") != 0)
            buffer_printf(&title, "%s%s", title.size > 0 ? ", " : "", path_base(parts[i]));
    buffer_printf(&title, "%s%s", title.size > 0 ? ": " : "", view->type);
    free(source);
    return buffer_text(&title);
}

void standalone_flame_page(struct buffer *out, const struct view *view,
                           const struct standalone_request *request)
{
    char *title = title_of(view, request);
    buffer_puts(out, "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "img-src data:; base-uri 'none'; form-action 'none'; script-src ");
    put_digest(out, &web_standalone_script);
    buffer_puts(out, "; style-src ");
    put_digest(out, &web_standalone_style);
    buffer_puts(out, "\">\n<link rel=\"icon\" href=\"data:,\">\n<title>");
    text_put_markup(out, title);
    buffer_printf(out, "</title>\n<style>%s</style>\n</head>\n<body>\n", web_standalone_style.text);
    buffer_puts(out, "<noscript>This flame graph needs JavaScript.</noscript>\n"
                     "<script type=\"application/json\" id=\"profile\">");
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_string(&json, "title", title);
    json_bool(&json, "opens_inverted", request->inverted);
    json_string(&json, "unit", view->options.filters.unit);
    put_notes(&json, view, request);
    standalone_put_graph(&json, "upright", view, false);
    standalone_put_graph(&json, "inverted", view, true);
    json_end_object(&json);
    buffer_printf(out, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n",
                  web_standalone_script.text);
    free(title);
}
