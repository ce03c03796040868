#include "cli/reading.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "load/source_history.h"
#include "profile/sample_type.h"

#define READING(name, kind, field, ...) OPTION(name, kind, struct reading, field, __VA_ARGS__)

const struct option_group reading_option_group = {
    "Sources",
    (const struct option_spec[]){
        READING("profile", TEXT, source.profile_name, "NAME",
                "Which profile of a recording or a process (cpu)"),
        READING("base", LIST, bases, "SOURCE", "Subtract this profile"),
        READING("diff_base", LIST, diff_bases, "SOURCE", "The same, with percentages of the base"),
        READING("normalize", FLAG, normalize, NULL, "First scale the profile to the base's total"),
        READING("seconds", DURATION, seconds_ns, "N", "How long to profile a URL or a process"),
        READING("from", TEXT, source.range.from, "TIME",
                "Read the history from this time: 90s, -10m, 14:03 or RFC 3339"),
        READING("to", TEXT, source.range.to, "TIME",
                "And up to this one; SOURCE@FROM..TO gives one source its own range"),
        READING("timeout", DURATION, timeout_ns, "N", "Seconds to wait for it"),
        READING("symbolize", TEXT, source.symbolize, "MODE",
                "none, local, remote, force or demangle=none|templates|full"),
        READING("add_comment", TEXT, comment, "TEXT", "Add a comment to the profile"),
        READING("tls_ca", TEXT, source.tls.ca, "FILE", "Certificates to trust"),
        READING("tls_cert", TEXT, source.tls.cert, "FILE", "Our certificate"),
        READING("tls_key", TEXT, source.tls.key, "FILE", "Our key"),
        {0},
    },
};

static int whole_seconds(int64_t nanoseconds)
{
    int64_t seconds = (nanoseconds + NS_PER_S - 1) / NS_PER_S;
    return seconds < INT_MAX ? (int)seconds : INT_MAX;
}

int reading_prepare(struct reading *reading, const struct arguments *args)
{
    struct error err;
    if (args->count == 0)
        return arguments_reject(args, "name a profile: a file, -, a folder, a URL or pid:N");
    if (reading->bases.count > 0 && reading->diff_bases.count > 0)
        return arguments_reject(args, "-base and -diff_base cannot be used together");
    if (reading->normalize && reading->bases.count + reading->diff_bases.count == 0)
        return arguments_reject(args, "-normalize needs -base or -diff_base");
    if (!source_options_check(&reading->source, &err))
        return arguments_reject(args, "%s", err.message);
    reading->source.seconds = whole_seconds(reading->seconds_ns);
    reading->source.timeout = whole_seconds(reading->timeout_ns);
    reading->source.save_copy = true;
    return STATUS_OK;
}

struct profile *reading_load(const struct reading *reading, struct source_list sources)
{
    bool labelled = reading->diff_bases.count > 0;
    const text_list *bases = labelled ? &reading->diff_bases : &reading->bases;
    struct source_comparison comparison = {
        .bases = {bases->items, bases->count},
        .kind = labelled ? SUBTRACT_LABELLED : SUBTRACT_PLAIN,
        .normalize = reading->normalize,
    };
    struct progress progress = progress_start();
    struct source_options options = reading->source;
    options.progress = progress_show;
    options.context = &progress;
    struct warnings warnings = {0};
    struct error err;
    struct profile *profile =
        bases->count > 0 ? source_load_compared(sources, &comparison, &options, &warnings, &err)
                         : source_load(sources, &options, &warnings, &err);
    progress_end(&progress);
    warnings_say(&warnings);
    if (profile == NULL)
        say("%s", err.message);
    else if (reading->comment != NULL)
        profile_add_comment(profile, reading->comment);
    return profile;
}

struct profile *reading_load_operands(struct reading *reading, const struct arguments *args,
                                      int *status)
{
    *status = reading_prepare(reading, args);
    if (*status != STATUS_OK)
        return NULL;
    struct profile *profile = reading_load(
        reading, (struct source_list){(const char *const *)args->operands, args->count});
    if (profile == NULL)
        *status = STATUS_BAD_INPUT;
    return profile;
}

bool reading_has_range(const char *typed, const struct source_options *options)
{
    struct source_parts parts = source_split(typed, options);
    bool has = range_text_is_set(parts.range) || parts.bad_range != NULL;
    source_parts_free(&parts);
    return has;
}

bool reading_is_from_history(const char *typed, const struct source_options *options)
{
    char *saved = xasprintf("%s/cpu.pb.gz", typed);
    bool is_saved = access(saved, F_OK) == 0;
    free(saved);
    return reading_has_range(typed, options) || (!is_saved && source_has_local_history(typed));
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static bool includes_file(const char *const *names, size_t count, const struct stat *file)
{
    bool includes = false;
    for (size_t i = 0; i < count && !includes; i++) {
        struct source_parts parts = source_split(names[i], NULL);
        char *history = xasprintf("%s/" HISTORY_FILE_NAME, parts.name);
        includes = is_file(parts.name, file) || is_file(history, file);
        free(history);
        source_parts_free(&parts);
    }
    return includes;
}

bool reading_spares(const struct reading *reading, const struct arguments *args, const char *output,
                    struct error *err)
{
    struct stat file;
    if (output_is_stdout(output) || stat(output, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    if (includes_file((const char *const *)args->operands, args->count, &file) ||
        includes_file(reading->bases.items, reading->bases.count, &file) ||
        includes_file(reading->diff_bases.items, reading->diff_bases.count, &file))
        return error_set(err, "the output %s is also an input; choose another name", output);
    return true;
}

int reading_check_type(const struct profile *profile, const char *sample_index)
{
    struct error err;
    size_t index;
    if (sample_type_select(profile, sample_index, &index, &err))
        return STATUS_OK;
    say("%s", err.message);
    return sample_index != NULL ? STATUS_BAD_USAGE : STATUS_BAD_INPUT;
}

void reading_free(struct reading *reading)
{
    VEC_FREE(&reading->bases);
    VEC_FREE(&reading->diff_bases);
}
