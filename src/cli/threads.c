#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "load/source_history.h"
#include "profile/recording.h"
#include "profile/thread_dump.h"

enum { LARGEST_DUMP = 1 << 30 };

static const struct option_group connection_group = {
    "Connection",
    (const struct option_spec[]){
        OPTION("tls_ca", TEXT, struct fetch_tls, ca, "FILE", "Trust this certificate authority"),
        OPTION("tls_cert", TEXT, struct fetch_tls, cert, "FILE", "The client's certificate"),
        OPTION("tls_key", TEXT, struct fetch_tls, key, "FILE", "The client's key"),
        {0},
    },
};

static bool read_saved(const char *folder, bool as_json, struct buffer *dump, struct error *err)
{
    struct stat status;
    if (stat(folder, &status) != 0)
        return error_set_errno(err, "cannot read %s", folder);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, "%s is a file; give pid:N, a URL or a recording's folder", folder);
    struct warnings warnings = {0};
    recording_check(folder, &warnings);
    warnings_say(&warnings);
    char *path = xasprintf("%s/%s", folder, as_json ? THREADS_JSON_FILE : THREADS_TEXT_FILE);
    bool was_read =
        access(path, F_OK) == 0 || errno != ENOENT
            ? file_read(path, LARGEST_DUMP, dump, err)
            : error_set(err, "%s holds no thread dump; for a running program, give pid:N", folder);
    free(path);
    return was_read;
}

/* A server or a file may hold anything, so only line ends and tabs pass as they are. */
static void put_harmless(struct buffer *out, char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = strcspn(text, "\r\n\t");
        char separator = text[length];
        text[length] = '\0';
        text_put_printable(out, text);
        if (separator == '\t')
            buffer_putc(out, '\t');
        else if (separator == '\n' || (separator == '\r' && text[length + 1] != '\n'))
            buffer_putc(out, '\n');
        text += length + 1;
    }
}

static bool load(const char *source, bool as_json, struct fetch_tls tls, struct buffer *dump,
                 struct error *err)
{
    /* Go's name for the route, which Sonde serves too. */
    const char *route = as_json ? "threads?format=json" : "goroutine?debug=2";
    if (!(source_is_live(source)
              ? source_fetch_route(source, route, &(struct source_options){.tls = tls}, dump, err)
              : read_saved(source, as_json, dump, err)))
        return false;
    const char *text = buffer_text(dump) + text_mark_length(buffer_text(dump));
    char first = text[strspn(text, " \r\n\t")];
    if (first == '\0' || first == '<' || (as_json && first != '{') ||
        strlen(dump->data) < dump->size) {
        char *shown = fetch_public_url(source);
        error_set(err, "what %s gave is not a thread dump", shown);
        free(shown);
        return false;
    }
    return true;
}

static int run_threads(int argc, char **argv)
{
    struct output_options output = {0};
    struct fetch_tls tls = {0};
    struct arguments args;
    if (!arguments_parse(&args, argc, argv, (void *[]){&output, &tls}))
        return args.status;
    if (args.count != 1)
        return arguments_reject(&args, "give one source; `sonde ps` lists what is being profiled");
    if (reading_has_range(args.operands[0], NULL) || history_is_file(args.operands[0]))
        return arguments_reject(&args,
                                "a history has no thread dumps, so this command takes no "
                                "range; `sonde top --profile block` shows who waited in one");

    struct buffer dump = {0};
    struct buffer out = {0};
    struct error err;
    bool is_loaded = load(args.operands[0], output.format == FORMAT_JSON, tls, &dump, &err);
    if (is_loaded)
        put_harmless(&out, dump.data + text_mark_length(dump.data));
    else
        say("%s", err.message);
    buffer_free(&dump);
    return is_loaded ? output_finish(&out, output.path) : STATUS_BAD_INPUT;
}

COMMAND(threads, .summary = "Show where every thread is, deadlocks first", .rank = 17,
        .usage = "[OPTION…] pid:N|URL|FOLDER",
        .details = "Shows each thread's name, state and stack, how long it has waited, for which "
                   "lock, who holds that lock, and who created the thread. No thread is woken or "
                   "stopped, but for a running one that only ptrace can sample. A recording's "
                   "folder has the threads as they were at its end.",
        .groups = {&output_option_group, &connection_group}, .run = run_threads)
