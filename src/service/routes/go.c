/* The routes of Go's net/http/pprof. */
#include "service/routes/route.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/threads.h"
#include "collector/output/traces.h"
#include "profile/formats/proto.h"
#include "profile/formats/write.h"
#include "report/print/thread_listing.h"

enum { DEBUG_BINARY, DEBUG_TEXT, DEBUG_DUMP };

enum { MAX_TRACE_SECONDS = 600, LONGEST_COMMAND = 1024 };

struct go_parameters {
    int64_t seconds, debug;
    bool is_delta; /* Of a profile that is usually a snapshot. */
};

/* The last part of the path: "goroutine" and "profile" differ from their profiles' names. */
static const char *route_name(const struct route_call *call)
{
    return call->request->path + strlen(GO_PREFIX);
}

static bool read_parameters(const struct route_call *call, int64_t default_seconds,
                            struct go_parameters *asked)
{
    bool is_range = range_text_is_set(capture_range_text(call));
    *asked = (struct go_parameters){.seconds = is_range ? 0 : default_seconds};
    if (!capture_seconds(call, &asked->seconds) ||
        !http_integer(call->request, "debug", DEBUG_BINARY, DEBUG_DUMP, &asked->debug,
                      call->response))
        return false;
    if (is_range && asked->seconds > 0)
        return http_fail(
            call->response, HTTP_BAD_REQUEST,
            "seconds is for what is to come, and from and to for the past; give one or the other");
    asked->is_delta = asked->seconds > 0 && !(kind_find(call->profile)->flags & KIND_IS_TIME);
    return !asked->is_delta || asked->debug == DEBUG_BINARY ||
           http_fail(call->response, HTTP_BAD_REQUEST,
                     "seconds and debug cannot be used together: the text has no negative values");
}

static void name_for_go(const struct route_call *call, struct profile *profile)
{
    if (strcmp(route_name(call), "goroutine") == 0) {
        uint32_t goroutine = profile_intern(profile, "goroutine");
        profile->sample_types.items[0].type = goroutine;
        profile->period_type.type = goroutine;
        profile->default_sample_type = 0;
    }
}

static void send_profile(const struct route_call *call, struct go_parameters asked)
{
    enum scraper scraper = asked.debug == DEBUG_BINARY ? call->scraper : SCRAPER_NONE;
    struct profile *profile = capture_profile(
        call, (struct capture_options){.seconds = asked.seconds, .scraper = scraper});
    if (profile == NULL)
        return;
    name_for_go(call, profile);
    struct buffer *body = &call->response->body;
    if (asked.debug != DEBUG_BINARY) {
        if (capture_explain_off(call->collector, call->profile, "%warn ", body))
            buffer_putc(body, '\n');
        if (!legacy_write_debug_text(profile, route_name(call), call->collector->store->table_limit,
                                     body))
            capture_refuse_size(call, "leave debug out to get the whole profile in binary");
    } else {
        proto_encode_gzip(profile, body);
        capture_attach(call, route_name(call), asked.is_delta ? "-delta" : "");
    }
    capture_release(call, profile);
}

static void answer_with_default(const struct route_call *call, int64_t default_seconds)
{
    struct go_parameters asked;
    if (read_parameters(call, default_seconds, &asked))
        send_profile(call, asked);
}

void answer_cpu_window(const struct route_call *call)
{
    answer_with_default(call, DEFAULT_WINDOW_SECONDS);
}

static void answer_threads(const struct route_call *call)
{
    struct go_parameters asked;
    if (!read_parameters(call, 0, &asked) ||
        !capture_refuse_range(call,
                              "a history has no thread dumps; see block and cpu for that range"))
        return;
    const char *format = http_parameter(call->request, "format");
    if (format != NULL && (strcmp(format, "json") != 0 || asked.seconds > 0)) {
        http_fail(call->response, HTTP_BAD_REQUEST, "format can only be json, without seconds");
    } else if (format == NULL && asked.debug != DEBUG_DUMP) {
        send_profile(call, asked);
    } else if (capture_check_pid(call)) {
        call->response->content_type = format != NULL ? HTTP_JSON : HTTP_TEXT;
        size_t limit = call->collector->store->table_limit;
        struct thread_dump dump = {0};
        query_thread_dump(call->collector->sources, call->pid, &dump);
        print_thread_dump(&dump, format != NULL ? DUMP_JSON : DUMP_TEXT, limit,
                          &call->response->body);
        thread_dump_free(&dump);
        if (call->response->body.size > limit)
            capture_refuse_size(call, "ask for one process or for the binary profile threads");
    }
}

void answer_profile(const struct route_call *call)
{
    const struct profile_kind *kind = kind_find(call->profile);
    bool needs_window = (kind->flags & KIND_IS_ON_DEMAND) &&
                        query_switched_off_by(call->collector->sources, call->profile) != NULL;
    if (kind->values == VALUES_THREADS)
        answer_threads(call);
    else if (kind->id == KIND_RESIDENT && http_parameter(call->request, "format") != NULL)
        answer_resident_json(call);
    else if (kind->values == VALUES_LEAKS)
        answer_leaks(call);
    else
        answer_with_default(call, needs_window ? DEFAULT_WINDOW_SECONDS : 0);
}

static bool read_trace_seconds(const struct route_call *call, const char *text, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    return (*end == '\0' && *seconds > 0 && *seconds <= MAX_TRACE_SECONDS) ||
           http_fail(call->response, HTTP_BAD_REQUEST,
                     "seconds must be a number above 0 and up to %d, not \"%.40s\"",
                     MAX_TRACE_SECONDS, text);
}

static bool check_whole_tree(const struct route_call *call)
{
    return capture_refuse_range(call, "a history has no trace") &&
           (call->pid == 0 || http_fail(call->response, HTTP_BAD_REQUEST,
                                        "a trace always holds every process, so it takes no pid"));
}

/* False if there is no flight recorder, or if the response has become an error. */
static bool put_flight(const struct route_call *call, struct error *err)
{
    if (!http_take_turn(call->request, call->response))
        return false;
    bool is_on = tracing_flight(call->collector->sources, &call->response->body, err);
    http_end_turn(call->request);
    return is_on;
}

void answer_trace(const struct route_call *call)
{
    const char *text = http_parameter(call->request, "seconds");
    bool has_seconds = text != NULL && *text != '\0';
    double seconds = 1;
    if (!check_whole_tree(call) || (has_seconds && !read_trace_seconds(call, text, &seconds)))
        return;
    capture_attach(call, "trace", "");
    if (!has_seconds && (put_flight(call, NULL) || call->response->status != HTTP_OK))
        return;
    struct trace_capture *window = tracing_window_open(call->collector->sources, 0);
    bool is_wanted = capture_wait(call, (int64_t)(seconds * (double)NS_PER_S));
    is_wanted = is_wanted && http_take_turn(call->request, call->response);
    tracing_window_close(call->collector->sources, window,
                         is_wanted ? &call->response->body : NULL);
    if (is_wanted)
        http_end_turn(call->request);
}

void answer_flight(const struct route_call *call)
{
    struct error err;
    if (!check_whole_tree(call))
        return;
    if (put_flight(call, &err))
        capture_attach(call, "flight", "");
    else if (call->response->status == HTTP_OK)
        http_fail(call->response, HTTP_CONFLICT, "%s", err.message);
}

void answer_cmdline(const struct route_call *call)
{
    struct process_listing list = {0};
    const struct listed_process *process = capture_process(call, &list);
    if (process != NULL && process->arguments_size > 0)
        buffer_put(&call->response->body, process->arguments, process->arguments_size - 1);
    process_listing_free(&list);
}

static void put_command(struct buffer *out, const struct listed_process *process)
{
    size_t start = out->size;
    const char *end = process->arguments + process->arguments_size;
    for (const char *word = process->arguments; word < end && out->size - start < LONGEST_COMMAND;
         word += strlen(word) + 1) {
        if (word != process->arguments)
            buffer_putc(out, ' ');
        text_put_shell_word(out, word);
    }
}

void answer_processes(const struct route_call *call)
{
    struct buffer *body = &call->response->body;
    struct process_listing list = {0};
    query_list_processes(call->collector->sources, &list);
    VEC_EACH (process, &list.all) {
        buffer_printf(body, "%d\t%d\t%" PRId64 "\t", process->pid, process->parent,
                      process->age_ns / NS_PER_S);
        text_put_printable(body, process->name);
        buffer_putc(body, '\t');
        put_command(body, process);
        buffer_putc(body, '\n');
    }
    process_listing_free(&list);
}
