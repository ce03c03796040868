/* web.c: `sonde web`, which serves the browser interface until it is interrupted. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/disasm/assembly.h"
#include "cli/progress.h"
#include "cli/reading.h"
#include "http/server.h"
#include "load/source_history.h"
#include "report/options.h"
#include "ui/changed_options.h"
#include "ui/open.h"
#include "ui/remote.h"

struct web_options {
    const char *address, *token;
    bool no_browser;
    struct view_options view;
    struct reading reading;
    struct remote remote;
    struct source_parts only; /* The source, if there is just one. */
};

static const struct option_group serving_options = {
    "Serving",
    (const struct option_spec[]){
        OPTION("http", TEXT, struct web_options, address, "ADDRESS",
               "Listen on HOST:PORT, :PORT or unix:PATH (a free port on loopback)"),
        OPTION("http-token", TEXT, struct web_options, token, "TOKEN",
               "Required beyond loopback, unless it is none; @FILE reads it from a file"),
        OPTION("no_browser", FLAG, struct web_options, no_browser, NULL, "Only print the address"),
        {0},
    },
};

/* The options that were given become part of the first address. */
static void put_option(void *start, const char *name, const char *value)
{
    buffer_printf(start, "&%s=", name);
    http_put_encoded(start, value != NULL ? value : "1");
}

static bool load(struct web_options *web, const struct reading *reading, struct source_list sources,
                 struct viewer *viewer, struct buffer *start, struct error *err)
{
    bool labelled = reading->diff_bases.count > 0;
    const text_list *bases = labelled ? &reading->diff_bases : &reading->bases;
    web->remote = (struct remote){sources.names[0], reading->source};
    if (sources.count == 1 && bases->count == 0 && web->only.bad_range == NULL &&
        remote_attach(&web->remote, viewer, start))
        return true;
    struct progress progress = progress_start();
    struct source_options options = reading->source;
    options.progress = progress_show;
    options.context = &progress;
    bool opened = viewer_open(viewer, sources, (struct source_list){bases->items, bases->count},
                              labelled ? "diff_base" : "base", &options, start, err);
    progress_end(&progress);
    return opened;
}

/* Fixes a range in time, and makes it part of the first address. */
static bool put_range(struct buffer *start, const char *parameter, const char *typed,
                      const struct source_options *options, struct error *err)
{
    struct warnings warnings = {0};
    struct history_range range;
    struct history *history = source_open_history(typed, options, &range, &warnings, err);
    warnings_say(&warnings);
    if (history == NULL)
        return false;
    buffer_printf(start, "&%s=%s..%s", parameter, range_time_text(range.from_ns).text,
                  range_time_text(range.to_ns).text);
    history_close(history);
    return true;
}

static bool is_other_range_of(const char *name, const char *typed, const struct reading *reading)
{
    struct source_parts parts = source_split(typed, &reading->source);
    bool is_other = strcmp(parts.name, name) == 0 && range_text_is_set(parts.range);
    source_parts_free(&parts);
    return is_other;
}

/* One source is opened whole, and its range only chooses what the pages start with. So does a
 * -diff_base that is another range of it. Any other range is all that is loaded. */
static bool load_ranged(struct web_options *web, struct source_list sources, struct viewer *viewer,
                        struct buffer *start, struct error *err)
{
    const struct reading *reading = &web->reading;
    const text_list *bases = &reading->diff_bases;
    bool has_own_base = web->only.name != NULL && bases->count == 1 &&
                        is_other_range_of(web->only.name, bases->items[0], reading);
    if (!range_text_is_set(web->only.range) || web->only.bad_range != NULL ||
        reading->bases.count + bases->count > has_own_base) {
        if (range_text_is_set(reading->source.range))
            viewer_add_warning(viewer, "Only the range of --from and --to was loaded.");
        return load(web, reading, sources, viewer, start, err);
    }
    struct reading whole = *reading;
    whole.source.range = (struct range_text){0};
    whole.diff_bases = (text_list){0};
    char *title = fetch_public_url(web->only.name);
    viewer_set_title(viewer, title);
    free(title);
    buffer_puts(start, has_own_base ? "&view=compare" : "");
    return put_range(start, "range", sources.names[0], &reading->source, err) &&
           (!has_own_base ||
            put_range(start, "base_range", bases->items[0], &reading->source, err)) &&
           load(web, &whole, (struct source_list){(const char *[]){web->only.name}, 1}, viewer,
                start, err);
}

static void put_assembly(struct buffer *out, const struct view *view, struct pattern *functions,
                         struct warnings *warnings)
{
    struct error err;
    struct assembly assembly = {0};
    if (disassemble_load(&err))
        assembly_build(&assembly, view, (struct assembly_request){.functions = functions},
                       warnings);
    else
        warnings_add(warnings, "%s", err.message);
    struct text_output output = {.text = *out};
    assembly_print_json(&output, view, &assembly);
    *out = output.text;
    assembly_free(&assembly);
}

/* NULL, after saying why, if the sources cannot be read. */
static struct viewer *open_viewer(struct web_options *web, struct source_list sources)
{
    if (sources.count == 1)
        web->only = source_split(sources.names[0], &web->reading.source);
    char *last = fetch_public_url(sources.names[sources.count - 1]);
    char *title =
        sources.count > 1 ? xasprintf("%s and %zu more", last, sources.count - 1) : xstrdup(last);
    struct viewer *viewer = viewer_create(title);
    struct buffer start = {0};
    struct error err;
    if (load_ranged(web, sources, viewer, &start, &err)) {
        changed_options_visit(&web->view, put_option, &start);
        buffer_puts(&start, web->reading.normalize ? "&normalize=1" : "");
        viewer_set_start(viewer, start.size > 0 ? buffer_text(&start) + 1 : "");
        viewer_set_disassembler(viewer, put_assembly);
        viewer_set_source_paths(viewer, web->view.source_path, web->view.trim_path);
    } else {
        say("%s", err.message);
        viewer_destroy(viewer);
        viewer = NULL;
    }
    buffer_free(&start);
    free(title);
    free(last);
    return viewer;
}

static void open_browser(char *url)
{
    char *browser = getenv("BROWSER");
    if (browser == NULL || *browser == '\0') {
        /* Without a display, xdg-open would start a text browser on this terminal. */
        if (getenv("DISPLAY") == NULL && getenv("WAYLAND_DISPLAY") == NULL)
            return;
        browser = "xdg-open";
    }
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t no_signals;
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    /* In a session of its own, Ctrl-C here does not close it. */
    sigemptyset(&no_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure =
        posix_spawnp(NULL, browser, &files, &attributes, (char *[]){browser, url, NULL}, environ);
    if (failure != 0)
        say("cannot start %s: %s; open the address yourself", browser, strerror(failure));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

static void answer(void *viewer, const struct http_request *request, struct http_response *response)
{
    viewer_handle(viewer, request->path + (*request->path == '/'), request, response);
}

static int serve(const struct web_options *web, const struct http_listener *listener,
                 struct viewer *viewer)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    struct error err;
    struct http_server *server = http_server_start(listener, answer, viewer, &err);
    if (server == NULL) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    bool is_port = listener->reach != HTTP_REACH_OWNER;
    say("serving %s%s (Ctrl-C stops)", listener->url, is_port ? "/" : "");
    if (!web->no_browser && is_port)
        open_browser(listener->url);
    sigwait(&endings, &(int){0});
    /* A second Ctrl-C does not wait for a slow answer. */
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    http_server_stop(server);
    return STATUS_OK;
}

static int view_sources(struct web_options *web, const struct arguments *args)
{
    struct error err;
    if (!view_options_check(&web->view, &err))
        return arguments_reject(args, "%s", err.message);
    int status = reading_prepare(&web->reading, args);
    if (status != STATUS_OK)
        return status;
    /* Before a load that may be long. */
    struct http_listener *listener =
        http_listen(web->address ? web->address : ":0", web->token, &err);
    if (listener == NULL) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    struct viewer *viewer =
        open_viewer(web, (struct source_list){(const char *const *)args->operands, args->count});
    status = viewer != NULL ? serve(web, listener, viewer) : STATUS_BAD_INPUT;
    viewer_destroy(viewer);
    http_listener_close(listener);
    return status;
}

static int run_web(int argc, char **argv)
{
    struct web_options web = {.view = view_options_default()};
    struct arguments args;
    void *targets[] = {&web, &web.view, &web.view, &web.view, &web.reading};
    int status =
        arguments_parse(&args, argc, argv, targets) ? view_sources(&web, &args) : args.status;
    source_parts_free(&web.only);
    reading_free(&web.reading);
    return status;
}

COMMAND(web, .summary = "Explore a recording, a profile or a trace in the browser", .rank = 30,
        .usage = "[OPTION…] [BINARY] SOURCE…",
        .details = "A URL or pid:N stays live: the page captures new windows from it.\n"
                   "Source code is shown only from the folders in --source_path.",
        .groups = {&serving_options, &view_display_group, &view_filter_group, &view_path_group,
                   &reading_option_group},
        .run = run_web)
