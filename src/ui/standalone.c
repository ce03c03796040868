#include "ui/standalone.h"

#include "report/paths.h"
#include "ui/assets.h"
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

static void put_graph(struct json *json, const char *key, const struct view *view, bool inverted)
{
    struct flame flame;
    flame_open(&flame, view, inverted);
    json_begin_object(json, key);
    json_string(json, "unit", view->unit);
    json_int(json, "total", view_scale(view, view->total));
    flame_json_put(json, &flame, &(struct flame_json_request){.pixels = choose_pixels(&flame)});
    json_end_object(json);
    flame_close(&flame);
}

/* The filters in force: whoever opens the file has not seen the command. */
static void put_notes(struct json *json, const struct view *view)
{
    struct buffer note = {0};
    json_begin_array(json, "notes");
    if (view->profile->duration_ns > 0)
        json_string(json, NULL, text_duration(view->profile->duration_ns).text);
    OPTION_EACH (spec, &view_filter_group) {
        note.size = 0;
        buffer_printf(&note, "%s=", spec->name);
        size_t empty = note.size;
        option_put_value(&note, spec, &view->options);
        if (spec->kind == OPTION_TEXT && note.size > empty)
            json_string(json, NULL, buffer_text(&note));
    }
    json_end_array(json);
    buffer_free(&note);
}

static char *title_of(const struct view *view)
{
    const struct profile *profile = view->profile;
    if (profile->mappings.count == 0 || profile->mappings.items[0].file == 0)
        return xstrdup(view->type);
    const char *program = profile_text(profile, profile->mappings.items[0].file);
    return xasprintf("%s: %s", path_base(program), view->type);
}

void standalone_flame_page(struct buffer *out, const struct view *view, bool inverted)
{
    char *title = title_of(view);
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
    json_bool(&json, "opens_inverted", inverted);
    put_notes(&json, view);
    put_graph(&json, "upright", view, false);
    put_graph(&json, "inverted", view, true);
    json_end_object(&json);
    buffer_printf(out, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n",
                  web_standalone_script.text);
    free(title);
}
