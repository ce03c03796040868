/* watch.c: `sonde watch`. Another thread reads the source, so that keys work while that hangs. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/watch/follow.h"
#include "cli/watch/picture.h"
#include "cli/watch/screen.h"
#include "load/source_history.h"

#define GOING_ON (-1) /* In place of an exit status. */
#define SILENCE_NS (3 * NS_PER_S)
#define LONGEST_REST_NS (4 * NS_PER_S)

enum { USUAL_WINDOW_S = 10, LONGEST_WINDOW_S = 3600, TIMEOUT_S = 20, REST_FACTOR = 5 };
enum { PLAIN_COLUMNS = 100, PLAIN_LINES = 28, ENDING_LINES = 4 };

struct watch_options {
    int64_t window_ns;
    struct fetch_tls tls;
};

static const struct option_group watch_option_group = {
    "Watching",
    (const struct option_spec[]){
        OPTION("seconds", DURATION, struct watch_options, window_ns, "N",
               "How many of the last seconds the lists cover (10)"),
        OPTION("tls_ca", TEXT, struct watch_options, tls.ca, "FILE", "Certificates to trust"),
        OPTION("tls_cert", TEXT, struct watch_options, tls.cert, "FILE", "Our certificate"),
        OPTION("tls_key", TEXT, struct watch_options, tls.key, "FILE", "Our key"),
        {0},
    },
};

struct watcher {
    /* While `is_reading`, these are the other thread's. */
    struct follower follower;
    struct watch_snapshot next;
    enum follow_result result;
    struct error err;

    struct watch_snapshot shown;
    pthread_t thread;
    int done; /* An eventfd. */
    bool is_reading, has_shown, has_screen;
    int64_t asked_at_ns, next_at_ns, answered_at_ns;
    struct error failure; /* Of the last reading; else empty. */
    bool has_told_trouble;
    int only_pid;
    char *name;
    struct screen screen;
};

static void *read_source(void *context)
{
    struct watcher *watcher = context;
    watcher->result =
        follower_read(&watcher->follower, &watcher->shown, &watcher->next, &watcher->err);
    eventfd_write(watcher->done, 1);
    return NULL;
}

/* A quick failure counts only once it has lasted: a program that is ending fails for a moment. */
static bool is_in_trouble(const struct watcher *watcher)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    return (*watcher->failure.message != '\0' && now_ns - watcher->answered_at_ns >= SILENCE_NS) ||
           (watcher->is_reading && now_ns - watcher->asked_at_ns >= SILENCE_NS);
}

static void put_picture(struct buffer *out, const struct watcher *watcher, const char *status,
                        size_t spare_lines)
{
    struct watch_layout layout = {PLAIN_COLUMNS, PLAIN_LINES, output_wants_color(NULL)};
    if (watcher->has_screen) {
        screen_size(&layout.columns, &layout.lines);
        layout.columns -= layout.columns > 1; /* Terminals differ over the last column. */
        layout.lines -= MIN(spare_lines, layout.lines / 2);
    }
    watch_picture_put(out,
                      (struct watch_picture){&watcher->shown, watcher->name, watcher->only_pid,
                                             status, is_in_trouble(watcher)},
                      layout);
}

/* Frees the text. */
static int print_plain(struct buffer *out)
{
    if (!output_flush(out))
        return output_finish(out, NULL);
    buffer_free(out);
    return GOING_ON;
}

/* Without a screen, only news is printed. */
static int show(struct watcher *watcher, bool is_news)
{
    bool is_trouble = is_in_trouble(watcher);
    struct buffer status = {0};
    struct buffer out = {0};
    if (is_trouble)
        buffer_printf(&status, "No answer for %" PRId64 " s; still trying. %s",
                      (clock_ns(CLOCK_MONOTONIC) - watcher->answered_at_ns) / NS_PER_S,
                      *watcher->failure.message != '\0' ? watcher->failure.message
                                                        : "Is the collector stopped or starved?");
    if (watcher->has_screen && (watcher->has_shown || is_trouble)) {
        put_picture(&out, watcher, is_trouble ? status.data : "q quits. A column is a second.", 0);
        screen_show(&watcher->screen, &out);
        out.size = 0;
    } else if (is_news) {
        put_picture(&out, watcher, NULL, 0);
        buffer_putc(&out, '\n');
    } else if (is_trouble && !watcher->has_told_trouble) {
        say("%s", status.data);
    }
    watcher->has_told_trouble = is_trouble;
    buffer_free(&status);
    return print_plain(&out);
}

static void put_ending(struct buffer *out, const struct watcher *watcher, bool was_running)
{
    const struct metadata *metadata = &watcher->shown.metadata;
    buffer_puts(out, was_running ? "" : "This recording is finished, and this was its end. ");
    if (watcher->result == FOLLOW_UNTRACKED)
        buffer_puts(out, "The program has ended, or is no longer recorded.");
    else if (watcher->result == FOLLOW_GONE)
        buffer_puts(out, source_is_live(watcher->follower.source) ? "The program has ended."
                                                                  : "The history was removed.");
    else if (metadata->ending == METADATA_RUNNING)
        buffer_puts(out, "The history stops while the program was running.");
    else if (metadata->ending == METADATA_DETACHED)
        buffer_puts(out, "Sonde has left the program running.");
    else if (metadata->ending == METADATA_EXITED)
        buffer_printf(out, "The program has ended with status %" PRId64 ".", metadata->ending_code);
    else if (metadata->ending == METADATA_SIGNALED)
        buffer_printf(out, "The program has ended by signal %" PRId64 ".", metadata->ending_code);
    else
        buffer_puts(out, "The program has ended.");

    const char *folder = watcher->follower.folder;
    buffer_puts(out, folder != NULL ? "\nNext: " : "\nIf it recorded to a folder: ");
    for (int i = 0; i < 2; i++) {
        buffer_puts(out, i == 0 ? "sonde history " : ", or sonde report ");
        text_put_shell_word(out, folder != NULL ? folder : "FOLDER");
    }
    buffer_putc(out, '\n');
}

/* The last picture goes on the ordinary screen, where it stays. */
static int finish(struct watcher *watcher, bool was_running, bool is_news)
{
    struct buffer out = {0};
    screen_release(&watcher->screen);
    if (watcher->has_screen || is_news)
        put_picture(&out, watcher, NULL, ENDING_LINES);
    put_ending(&out, watcher, was_running);
    return output_finish(&out, NULL);
}

static int take_result(struct watcher *watcher)
{
    eventfd_t count;
    eventfd_read(watcher->done, &count);
    pthread_join(watcher->thread, NULL);
    watcher->is_reading = false;
    /* A collector that is slow to answer is asked less often. */
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t rest_ns = MIN(REST_FACTOR * (now_ns - watcher->asked_at_ns), LONGEST_REST_NS);
    enum follow_result result = watcher->result;
    watcher->next_at_ns = watcher->asked_at_ns + MAX(NS_PER_S, result == FOLLOW_NEW ? rest_ns : 0);

    bool was_running = watcher->has_shown;
    bool is_news =
        result == FOLLOW_FINISHED || (result == FOLLOW_NEW && watcher->next.points.count > 0 &&
                                      watcher->next.window.to_ns != watcher->shown.window.to_ns);
    if (result == FOLLOW_NEW || result == FOLLOW_FINISHED) {
        watch_snapshot_free(&watcher->shown);
        watcher->shown = watcher->next;
        watcher->next = (struct watch_snapshot){0};
        watcher->only_pid = watcher->follower.request.only_pid;
        watcher->has_shown = true;
    }
    watch_snapshot_free(&watcher->next);
    watcher->failure = result == FOLLOW_FAILED ? watcher->err : (struct error){""};
    if (result != FOLLOW_FAILED)
        watcher->answered_at_ns = now_ns;
    if (result == FOLLOW_FAILED && !watcher->has_shown) {
        screen_release(&watcher->screen);
        say("%s", watcher->failure.message);
        return STATUS_BAD_INPUT;
    }
    if (result == FOLLOW_FINISHED || result == FOLLOW_GONE || result == FOLLOW_UNTRACKED)
        return finish(watcher, was_running, is_news);
    return show(watcher, is_news);
}

static int step(struct watcher *watcher)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!watcher->is_reading && now_ns >= watcher->next_at_ns) {
        watcher->asked_at_ns = now_ns;
        watcher->is_reading = thread_spawn(&watcher->thread, read_source, watcher, THREAD_USUAL);
        if (!watcher->is_reading) {
            const char *why = strerror(errno);
            screen_release(&watcher->screen);
            say("cannot start a thread: %s", why);
            return STATUS_BAD_INPUT;
        }
    }
    enum { SIGNALS, KEYS, DONE, OUTPUT };
    struct pollfd ready[] = {
        [SIGNALS] = {.fd = watcher->screen.signals, .events = POLLIN},
        [KEYS] = {.fd = watcher->screen.keys, .events = POLLIN},
        [DONE] = {.fd = watcher->done, .events = POLLIN},
        [OUTPUT] = {.fd = STDOUT_FILENO}, /* Only for a reader that has left. */
    };
    int64_t wait_ns = watcher->is_reading ? NS_PER_S : watcher->next_at_ns - now_ns;
    int count = poll(ready, COUNT_OF(ready), (int)(wait_ns / NS_PER_MS) + 1);
    if (ready[SIGNALS].revents != 0)
        return screen_take_signal(&watcher->screen) ? show(watcher, false) : STATUS_OK;
    if (ready[OUTPUT].revents != 0 ||
        (ready[KEYS].revents != 0 && !screen_take_keys(&watcher->screen)))
        return STATUS_OK;
    if (ready[DONE].revents != 0)
        return take_result(watcher);
    return count > 0 || watcher->is_reading ? show(watcher, false) : GOING_ON;
}

static int watch(const char *source, const struct watch_options *options)
{
    struct watcher watcher = {
        .follower = {source, .options = {.tls = options->tls, .timeout = TIMEOUT_S},
                     .request = {.window_ns = options->window_ns}},
        .done = eventfd(0, EFD_CLOEXEC),
        .has_screen = output_is_terminal(STDOUT_FILENO),
        .answered_at_ns = clock_ns(CLOCK_MONOTONIC),
        .screen = {.signals = -1, .keys = -1},
    };
    struct error err;
    if (watcher.done < 0 ? !error_set_errno(&err, "cannot make an eventfd")
                         : watcher.has_screen && !screen_open(&watcher.screen, &err)) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    watcher.name = source_shown_name(source);
    int status = GOING_ON;
    while (status == GOING_ON)
        status = step(&watcher);
    screen_release(&watcher.screen);
    if (watcher.is_reading)
        _exit(status); /* The answer may never come. */
    watch_snapshot_free(&watcher.shown);
    free(watcher.follower.folder);
    free(watcher.name);
    return status;
}

static int run_watch(int argc, char **argv)
{
    struct watch_options options = {.window_ns = USUAL_WINDOW_S * NS_PER_S};
    struct arguments args;
    if (!arguments_parse(&args, argc, argv, (void *[]){&options}))
        return args.status;
    if (args.count != 1)
        return arguments_reject(&args, "give one source; `sonde ps` lists what is being profiled");
    if (options.window_ns < NS_PER_S || options.window_ns > LONGEST_WINDOW_S * NS_PER_S)
        return arguments_reject(&args, "--seconds must be from 1 to %d", LONGEST_WINDOW_S);
    struct source_parts parts = source_split(args.operands[0], NULL);
    bool has_range = range_text_is_set(parts.range) || parts.bad_range != NULL;
    source_parts_free(&parts);
    if (has_range)
        return arguments_reject(&args, "watch follows the present; `sonde history` takes a range");
    return watch(args.operands[0], &options);
}

COMMAND(watch, .summary = "Follow a running program, as top does", .rank = 16,
        .usage = "[OPTION…] pid:N|URL|FOLDER",
        .details =
            "Shows the curves, and of the last seconds the hottest functions, the allocation "
            "sites whose live heap grew, and the worst locks. It reads the history about "
            "once a second. q or Ctrl-C leaves.\n\n"
            "Without a terminal it prints one picture after another. When the program "
            "ends, the last picture stays. A finished recording gives one picture.",
        .groups = {&watch_option_group}, .run = run_watch)
