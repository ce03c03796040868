/* memory.c: `sonde memory`. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary.h"
#include "collector/output/resident.h"
#include "load/local.h"
#include "load/source_live.h"
#include "report/findings/memory_table.h"

enum { TEXT_ROWS = 5, JSON_ROWS = 30 };

struct memory_request {
    bool wants_peak;
    struct source_options source;
};

#define TEXT_OPTION(name, field, ...) OPTION(name, TEXT, struct memory_request, field, __VA_ARGS__)

static const struct option_group memory_group = {
    "Table",
    (const struct option_spec[]){
        OPTION("peak", FLAG, struct memory_request, wants_peak, NULL,
               "Show only the table at the peak"),
        TEXT_OPTION("tls_ca", source.tls.ca, "FILE", "Certificates to trust"),
        TEXT_OPTION("tls_cert", source.tls.cert, "FILE", "Our certificate"),
        TEXT_OPTION("tls_key", source.tls.key, "FILE", "Our key"),
        {0},
    },
};

/* The pid, if the source is a process that no collector has; else 0. */
static pid_t unrecorded_pid(const char *source)
{
    if (!source_is_process(source))
        return 0;
    char *end;
    long pid = strtol(source + strlen("pid:"), &end, 10);
    struct local_target target = {0};
    struct error err;
    return *end == '\0' && pid > 0 && pid <= INT_MAX && !local_find((pid_t)pid, &target, &err)
               ? (pid_t)pid
               : 0;
}

static bool is_recording_without_table(const char *source)
{
    char *table = xasprintf("%s/resident.pb.gz", source);
    char *heap = xasprintf("%s/heap.pb.gz", source);
    bool lacks = access(table, F_OK) != 0 && access(heap, F_OK) == 0;
    free(table);
    free(heap);
    return lacks;
}

static struct profile *load(const char *source, struct source_options options, struct error *err)
{
    pid_t pid = unrecorded_pid(source);
    if (pid != 0)
        return query_resident_from_outside(pid, err);
    if (is_recording_without_table(source)) {
        error_set(err,
                  "%s has no table of memory: an earlier release of Sonde recorded it. `sonde "
                  "report` gives its heap and its resident total; for the table, record again",
                  source);
        return NULL;
    }
    struct warnings warnings = {0};
    options.profile_name = "resident";
    struct profile *profile =
        source_load((struct source_list){&source, 1}, &options, &warnings, err);
    warnings_say(&warnings);
    if (profile == NULL && source_is_live(source) && strstr(err->message, "Unknown profile"))
        error_prefix(err, "the server has no table of memory, as it is not Sonde's or is of an "
                          "earlier release");
    return profile;
}

static int write_table(const struct memory_table *table, enum resident_moment first,
                       const struct output_options *output)
{
    struct text_output printed = {.color = output_wants_color(output->path)};
    if (output->format == FORMAT_JSON) {
        memory_table_put_json(&(struct json){.out = &printed.text}, NULL, table, first);
        buffer_putc(&printed.text, '\n');
    } else {
        memory_table_print(
            &printed, table, first,
            summary_layout(output_is_stdout(output->path) ? STDOUT_FILENO : -1).columns);
    }
    return output_finish(&printed.text, output->path);
}

static int run_memory(int argc, char **argv)
{
    struct memory_request request = {0};
    struct output_options output = {0};
    struct arguments args;
    struct error err;
    if (!arguments_parse(&args, argc, argv, (void *[]){&request, &output}))
        return args.status;
    if (args.count != 1)
        return arguments_reject(&args, "give one source: pid:N, a recording's folder or a URL");
    if (!reading_spares(&(struct reading){0}, &args, output.path, &err))
        return arguments_reject(&args, "%s", err.message);
    if (reading_is_from_history(args.operands[0], NULL))
        return arguments_reject(&args, "a history has no table of memory, so this command takes no "
                                       "range; `sonde history` draws resident memory over time");

    struct profile *profile = load(args.operands[0], request.source, &err);
    struct memory_table table = {0};
    enum resident_moment first = request.wants_peak ? MOMENT_PEAK : MOMENT_LATEST;
    size_t rows = output.format == FORMAT_JSON ? JSON_ROWS : TEXT_ROWS;
    bool is_read = profile != NULL && memory_table_read(&table, profile, rows, &err) &&
                   (table.moments[first].exists ||
                    error_set(&err, "only a whole recording has a peak; give its folder, or the "
                                    "pid of its first process"));
    if (!is_read)
        say("%s", err.message);
    int status = is_read ? write_table(&table, first, &output) : STATUS_BAD_INPUT;
    memory_table_free(&table);
    profile_destroy(profile);
    return status;
}

COMMAND(memory, .summary = "Split resident memory into heap, allocator, mappings and the rest",
        .rank = 17, .usage = "[OPTION…] pid:N|URL|FOLDER",
        .details = "The parts sum to the kernel's figure, and a page that several processes share "
                   "counts once. Each part is shown with its largest stacks. If the allocator "
                   "keeps much, it says whether that is fragmentation, whose blocks pin it, and "
                   "what would return it.\n\n"
                   "A recording has the table at its end and at its peak. A process that Sonde "
                   "does not record is read from outside, with its descendants, and is not "
                   "stopped.",
        .groups = {&memory_group, &output_option_group}, .run = run_memory)
