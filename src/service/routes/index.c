/* The page at /debug/pprof/. Its links are relative, so it works under any prefix. */
#include "service/routes/route.h"

#include <string.h>

#include "base/text.h"
#include "collector/output/queries.h"
#include "profile/leak_summary.h"

enum { MAX_LISTED_PROCESSES = 100 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<title>/debug/pprof/</title>\n"
    "<style>\n"
    ":root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }\n"
    "body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }\n"
    "table { border-collapse: collapse; width: 100% }\n"
    "td { padding: .3rem 1.2rem .3rem 0; border-top: 1px solid #8884; vertical-align: top }\n"
    "td:not(:nth-child(2)) { white-space: nowrap }\n"
    "td a + a, nav a + a { margin-left: .6rem }\n"
    "</style>\n";

static const char usage[] =
    "<p>Add <code>seconds=N</code> for what changes in the next N seconds, <code>debug=1</code> "
    "for text, and <code>pid=N</code> for one process. Read any of them with <code>sonde top "
    "URL</code> or <code>go tool pprof URL</code>. For <code>google-pprof</code>, "
    "<code>/pprof/</code> has <code>profile</code>, <code>heap</code>, <code>growth</code> and "
    "<code>contention</code>.</p>\n";

static const char views[] =
    "<nav><a href=\"ui/\">Overview</a> <a href=\"ui/?view=locks\">Locks</a> "
    "<a href=\"ui/?view=threads\">Threads</a> <a href=\"ui/?view=trace\">Trace</a></nav>\n";

/* `name` holds no markup: it is a route's, or a resource's. */
static void put_row(const struct route_call *call, const char *name, const char *profile,
                    const char *about)
{
    struct buffer *page = &call->response->body;
    /* A browser may follow a link unasked, and these pause the program. */
    if (kind_find(name)->values == VALUES_LEAKS || strcmp(name, LEAKS_ROUTE) == 0) {
        buffer_printf(page, "<tr><td>%s<td>%s It needs the setting leaks.<td>\n", name, about);
        return;
    }
    buffer_printf(page, "<tr><td><a href=\"%s\">%s</a><td>%s", name, name, about);
    if (profile != NULL && capture_explain_off(call->collector, profile, " <strong>", page))
        buffer_puts(page, "</strong>");
    buffer_puts(page, "<td>");
    if (profile != NULL && strcmp(name, profile) == 0) {
        buffer_printf(page, "<a href=\"ui/?profile=%s\">flame graph</a> ", name);
        buffer_printf(page, "<a href=\"%s?debug=1\">text</a>", name);
    }
    if (kind_find(name)->values == VALUES_THREADS)
        buffer_puts(page, " <a href=\"threads?debug=2\">dump</a>");
    buffer_putc(page, '\n');
}

static void put_routes(const struct route_call *call)
{
    struct buffer *page = &call->response->body;
    buffer_puts(page, "<h2>Profiles</h2>\n<table>\n");
    for (const struct route_spec *route = route_table; route->path != NULL; route++) {
        if (route->answer == answer_index || !text_starts_with(route->path, GO_PREFIX))
            continue;
        put_row(call, route->path + strlen(GO_PREFIX), route->profile,
                route->about != NULL ? route->about : kind_find(route->profile)->about);
    }
    text_list names = {0};
    query_resource_names(call->collector->sources, &names);
    VEC_EACH (name, &names)
        put_row(call, *name, *name,
                store_kind(call->collector->store, *name)->id == KIND_EVENT
                    ? "Where this perf event has happened since the start."
                    : "Counted by the program itself.");
    VEC_FREE(&names);
    buffer_printf(page, "</table>\n%s", usage);
}

static void put_processes(struct buffer *page, const struct process_listing *list)
{
    buffer_puts(page, "<h2>Processes</h2>\n<table>\n");
    for (size_t i = 0; i < list->all.count && i < MAX_LISTED_PROCESSES; i++) {
        const struct listed_process *process = &list->all.items[i];
        buffer_printf(page, "<tr><td>%d<td>", process->pid);
        text_put_markup(page, process->name);
        buffer_puts(page, " <code>");
        text_put_markup(page, process->executable);
        buffer_printf(page, "</code><td><a href=\"threads?debug=2&amp;pid=%d\">dump</a>\n",
                      process->pid);
    }
    buffer_puts(page, "</table>\n");
    if (list->all.count > MAX_LISTED_PROCESSES)
        buffer_printf(page, "<p><a href=\"processes\">All %zu</a></p>\n", list->all.count);
}

void answer_index(const struct route_call *call)
{
    struct buffer *page = &call->response->body;
    struct process_listing list = {0};
    query_list_processes(call->collector->sources, &list);
    buffer_printf(page, "%s<h1>", head);
    text_put_markup(page, list.all.count > 0 ? list.all.items[0].name : "Sonde");
    buffer_printf(page, "</h1>\n%s", views);
    put_routes(call);
    put_processes(page, &list);
    buffer_puts(page, "</html>\n");
    process_listing_free(&list);

    call->response->content_type = HTTP_HTML;
    http_add_header(call->response, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'");
}
