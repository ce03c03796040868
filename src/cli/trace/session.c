#include "cli/trace/session.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/reading.h"

enum { SHOWN_FRAMES = 8, SHOWN_GROUPS = 12, FETCH_GRACE_S = 65 };

const struct option_group trace_option_group = {
    "Time",
    (const struct option_spec[]){
        OPTION("from", DURATION, struct trace_options, range.from, "TIME",
               "Leave out what came before, e.g. 1.5s or 20ms"),
        OPTION("to", DURATION, struct trace_options, range.to, "TIME", "Leave out what came after"),
        OPTION("seconds", DURATION, struct trace_options, seconds, "N",
               "Trace a URL or a process for this long"),
        {0},
    },
};

const struct option_group choice_option_group = {
    "Threads",
    (const struct option_spec[]){
        OPTION("group", TEXT, struct choice_options, group, "FUNCTION",
               "Only the threads with this start function"),
        OPTION("thread", LIST, struct choice_options, threads, "ID",
               "Only this thread; may be repeated"),
        {0},
    },
};

const struct option_group depth_option_group = {
    "Related threads",
    (const struct option_spec[]){
        {.name = "depth",
         .kind = OPTION_INTEGER,
         .value_name = "N",
         .help = "Follow wake-ups this many steps back (2)"},
        {0},
    },
};

const struct option_group output_file_option_group = {
    "Output",
    (const struct option_spec[]){
        OPTION("output", TEXT, struct output_options, path, "FILE", "Write to a file",
               .alias = "o"),
        {0},
    },
};

bool session_fail(struct trace_session *session)
{
    say("%s", session->err.message);
    session->status = STATUS_BAD_INPUT;
    return false;
}

static bool is_flight(const char *url)
{
    return strcmp(strrchr(url, '/') ? strrchr(url, '/') : "", "/flight") == 0;
}

static struct trace *fetch_trace(const char *source, int64_t duration, struct error *err)
{
    struct buffer body = {0};
    struct trace *trace = NULL;
    char *name = fetch_public_url(source);
    const char *own = strstr(source, "/trace?seconds=");
    char *route = duration > 0        ? xasprintf("trace?seconds=%.3f", (double)duration / NS_PER_S)
                  : own != NULL       ? xstrdup(own + 1)
                  : is_flight(source) ? xstrdup("flight")
                                      : xstrdup("trace");
    double seconds = strchr(route, '=') ? strtod(strchr(route, '=') + 1, NULL) : 0;
    struct source_options options = {.check_start = trace_check_start,
                                     .timeout = FETCH_GRACE_S +
                                                (seconds > 0 && seconds < 1e6 ? (int)seconds : 0)};
    if (source_fetch_route(source, route, &options, &body, err))
        trace = trace_open_memory(body.data, body.size, name, err);
    free(route);
    free(name);
    buffer_free(&body);
    return trace;
}

static bool is_same_file(const char *source, const char *output)
{
    struct stat read;
    struct stat written;
    char *inside = xasprintf("%s/" TRACE_FILE_NAME, source);
    bool same = output != NULL && (stat(inside, &read) == 0 || stat(source, &read) == 0) &&
                stat(output, &written) == 0 && S_ISREG(read.st_mode) &&
                read.st_dev == written.st_dev && read.st_ino == written.st_ino;
    free(inside);
    return same;
}

bool session_open(struct trace_session *session, int ids)
{
    const struct arguments *args = &session->args;
    struct trace_range range = session->options.range;
    if (args->count == 0)
        session->status = arguments_reject(args, "name a trace");
    else if (args->count < 1 + ids)
        session->status = arguments_reject(args, "name a thread; `sonde trace threads` lists them");
    else if (args->count > 1 + ids)
        session->status = arguments_reject(args, "unexpected '%s'", args->operands[1 + ids]);
    else if (reading_has_range(args->operands[0], NULL))
        session->status =
            arguments_reject(args, "a trace is not in the history, so it takes no "
                                   "@FROM..TO; --from and --to count from its own start");
    else if (range.from >= range.to)
        session->status = arguments_reject(args, "--from must be earlier than --to");
    else if (session->depth < 0)
        session->status = arguments_reject(args, "--depth cannot be negative");
    else if (is_same_file(args->operands[0], session->output.path))
        session->status = arguments_reject(args, "the output would replace the trace itself");
    if (session->status != STATUS_OK)
        return false;

    const char *source = args->operands[0];
    session->trace = source_is_live(source)
                         ? fetch_trace(source, session->options.seconds, &session->err)
                         : trace_open(source, &session->err);
    if (session->trace == NULL)
        return session_fail(session);
    const struct trace_info *info = trace_info(session->trace);
    for (size_t i = 0; i < info->warning_count; i++)
        say("warning: %s", info->warnings[i]);
    if (range.from > 0 && range.from >= info->duration_ns) {
        error_set(&session->err, "--from is %s, but %s lasts only %s",
                  text_duration(range.from).text, info->name,
                  text_duration(info->duration_ns).text);
        return session_fail(session);
    }
    return true;
}

bool session_find(struct trace_session *session, const struct trace_table *table, const char *word,
                  uint32_t *row)
{
    char *end;
    errno = 0;
    long long id = strtoll(word, &end, 10);
    *row = end != word && *end == '\0' && errno == 0 ? trace_table_find(table, id) : TRACE_NO_ROW;
    if (*row != TRACE_NO_ROW)
        return true;
    size_t matches = 0;
    for (size_t i = 0; i < table->threads.count; i++) {
        if (strcmp(table->threads.items[i].name, word) == 0) {
            *row = i;
            matches++;
        }
    }
    if (matches == 1)
        return true;
    error_set(&session->err, "%s has %s '%s'; `sonde trace threads` lists their ids",
              trace_info(session->trace)->name, matches ? "several threads named" : "no thread",
              word);
    return session_fail(session);
}

bool session_relate(struct trace_session *session, const char *word, trace_relatives *relatives)
{
    struct trace_wakes wakes = {0};
    uint32_t row;
    session->table =
        trace_wakes_build(session->trace, session->options.range, &wakes, &session->err);
    bool found =
        session->table ? session_find(session, session->table, word, &row) : session_fail(session);
    if (found) {
        session_warn_of_loss(session->table);
        trace_related(&wakes, row, trace_clamp(session->depth, 0, UINT32_MAX), relatives);
    }
    trace_wakes_free(&wakes);
    return found;
}

static bool choose_group(struct trace_session *session, const char *function)
{
    size_t before = session->rows.count;
    struct buffer known = {0};
    size_t listed = 0;
    VEC_EACH (group, &session->table->groups) {
        if (strcmp(group->start_function, function) == 0)
            VEC_APPEND(&session->rows, group->rows, group->count);
        if (listed++ < SHOWN_GROUPS)
            buffer_printf(&known, "%s%s", known.size ? ", " : "", group->start_function);
    }
    error_set(&session->err, "no thread starts in '%s'; the groups are %s%s", function,
              buffer_text(&known), listed > SHOWN_GROUPS ? "…" : "");
    buffer_free(&known);
    return session->rows.count > before || session_fail(session);
}

bool session_select(struct trace_session *session, struct trace_selection *selection)
{
    const struct choice_options *choice = &session->choice;
    *selection = (struct trace_selection){.range = session->options.range};
    if (choice->group == NULL && choice->threads.count == 0)
        return true;
    session->table = trace_table_build(session->trace, TRACE_WHOLE, &session->err);
    if (session->table == NULL)
        return session_fail(session);
    if (choice->group != NULL && !choose_group(session, choice->group))
        return false;
    VEC_EACH (word, &choice->threads) {
        uint32_t row;
        if (!session_find(session, session->table, *word, &row))
            return false;
        VEC_PUSH(&session->rows, row);
    }
    selection->rows = session->rows.items;
    selection->row_count = session->rows.count;
    return true;
}

void session_warn_of_loss(const struct trace_table *table)
{
    if (table->lost_events > 0)
        say("warning: %" PRIu64 " events were lost in recording; their time shows as unknown",
            table->lost_events);
}

int session_finish(struct trace_session *session)
{
    int status = session->status ? session->status : session->args.status;
    if (status == STATUS_OK && session->out.size > 0)
        status = output_finish(&session->out, session->output.path);
    buffer_free(&session->out);
    trace_table_destroy(session->table);
    trace_close(session->trace);
    VEC_FREE(&session->rows);
    VEC_FREE(&session->choice.threads);
    return status;
}

void put_thread(struct buffer *out, const struct trace_thread *thread)
{
    buffer_printf(out, "%" PRId64 " (", thread->id);
    text_put_printable(out, *thread->name ? thread->name : thread->start_function);
    buffer_putc(out, ')');
}

static void put_seconds(struct buffer *out, const char *option, int64_t time)
{
    buffer_printf(out, "%s %" PRId64 ".%07" PRId64 "s", option, time / NS_PER_S,
                  time % NS_PER_S / 100);
}

void put_range(struct buffer *out, int64_t from, int64_t to)
{
    put_seconds(out, "--from", from);
    put_seconds(out, " --to", to);
}

void put_stack(struct buffer *out, const struct trace *trace, uint32_t stack, const char *indent)
{
    struct trace_frame frames[TRACE_FRAME_LIMIT];
    size_t count = trace_stack_frames(trace, stack, frames, COUNT_OF(frames));
    while (count > 1 && trace_frame_is_runtime(&frames[count - 1]))
        count--;
    for (size_t i = 0; i < count && i <= SHOWN_FRAMES; i++) {
        const char *slash = strrchr(frames[i].file, '/');
        buffer_puts(out, indent);
        text_put_printable(out, i < SHOWN_FRAMES ? frames[i].function : "…");
        if (i < SHOWN_FRAMES && frames[i].line > 0) {
            buffer_puts(out, "  ");
            text_put_printable(out, slash ? slash + 1 : frames[i].file);
            buffer_printf(out, ":%d", frames[i].line);
        }
        buffer_putc(out, '\n');
    }
}

void put_stack_json(struct json *json, const struct trace *trace, uint32_t stack)
{
    struct trace_frame frames[TRACE_FRAME_LIMIT];
    size_t count = trace_stack_frames(trace, stack, frames, COUNT_OF(frames));
    json_begin_array(json, "stack");
    for (size_t i = 0; i < count; i++)
        json_string(json, NULL, frames[i].function);
    json_end_array(json);
}
