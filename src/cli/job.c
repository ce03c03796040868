#include "cli/job.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "cli/making.h"
#include "cli/output.h"
#include "report/paths.h"

/* The first pattern of a format also gives the ending of the files that we name. */
static const struct file_type {
    const char *format, *pattern;
    bool is_binary;
} file_types[] = {
    {"proto", "*.pb.gz", true},
    {"proto", "*.pb", true},
    {"proto", "*.pprof", true},
    {"proto", "*.prof", true},
    {"proto", "*.gz", true},
    {"folded", "*.folded", false},
    {"folded", "*.collapsed", false},
    {"callgrind", "*.callgrind", false},
    {"callgrind", "*callgrind*", false},
    {"callgrind", "*.grind", false},
    {"folded", "*.txt", false},
    {"dot", "*.dot", false},
    {"dot", "*.gv", false},
    {"svg", "*.svg", true},
    {"html", "*.html", true},
    {"html", "*.htm", true},
    {"png", "*.png", true},
    {"pdf", "*.pdf", true},
    {"gif", "*.gif", true},
    {"ps", "*.ps", true},
    {"json", "*.json", false},
};

static bool offers(const struct report_kind *kind, const char *format)
{
    const char *const *offered = kind->formats;
    while (*offered != NULL && strcmp(*offered, format) != 0)
        offered++;
    return *offered != NULL;
}

/* NULL if the name has an ending that says nothing. */
static const char *guess_format(const struct job *job)
{
    const char *name = output_is_stdout(job->output) ? "" : path_base(job->output);
    for (size_t i = 0; i < COUNT_OF(file_types); i++)
        if (fnmatch(file_types[i].pattern, name, FNM_CASEFOLD) == 0 &&
            offers(job->kind, file_types[i].format))
            return file_types[i].format;
    return offers(job->kind, "text") || strchr(name, '.') == NULL ? job->kind->formats[0] : NULL;
}

static bool settle_format(struct job *job, struct error *err)
{
    const char *format = job->format ? job->format : guess_format(job);
    if (format != NULL && offers(job->kind, format)) {
        job->format = format;
        return true;
    }
    struct buffer all = {0};
    for (const char *const *offered = job->kind->formats; *offered != NULL; offered++)
        buffer_printf(&all, "%s%s", all.size > 0 ? ", " : "", *offered);
    if (format != NULL)
        error_set(err, "%s has no format '%s'; choose from %s", job->kind->name, format, all.data);
    else
        error_set(err, "cannot tell a format from the name %s; give --format, one of %s",
                  job->output, all.data);
    buffer_free(&all);
    return false;
}

bool job_check(struct job *job, const struct reading *reading, const struct arguments *args,
               struct error *err)
{
    /* Only a conversion can stand in for its input. */
    if (job->kind != &convert_report && !reading_spares(reading, args, job->output, err))
        return false;
    if (job->kind == &list_report)
        job->view.granularity = GRANULARITY_LINES;
    if (job->kind->takes_pattern) {
        struct pattern *pattern = pattern_compile(job->pattern, err);
        if (pattern == NULL)
            return false;
        pattern_destroy(pattern);
    }
    return settle_format(job, err) && view_options_check(&job->view, err);
}

/* A new file's name, which the caller frees, if stdout is no place for the report; else NULL. */
static char *divert_from_screen(const struct job *job)
{
    const struct file_type *type = file_types;
    while (type < file_types + COUNT_OF(file_types) && strcmp(type->format, job->format) != 0)
        type++;
    if (job->output != NULL || type == file_types + COUNT_OF(file_types) || !type->is_binary ||
        !(job->interactive || isatty(STDOUT_FILENO)))
        return NULL;
    for (unsigned number = 1;; number++) {
        char *name = xasprintf("profile%03u%s", number, type->pattern + 1);
        if (access(name, F_OK) != 0)
            return name;
        free(name);
    }
}

static bool drain_to_stdout(struct page *page)
{
    return output_flush(&page->text);
}

/* A pasted name such as "libc.so.6+0x2a0" finds itself, though as a pattern it would not. */
static struct pattern *compile_or_literal(const char *expression)
{
    char *either = xasprintf("%s|\\Q%s\\E", expression, expression);
    struct pattern *pattern = strchr(expression, '\\') ? NULL : pattern_compile(either, NULL);
    free(either);
    return pattern ? pattern : pattern_compile(expression, NULL);
}

static int deliver(struct making *making)
{
    const struct job *job = making->job;
    char *diverted = divert_from_screen(job);
    const char *path = diverted ? diverted : job->output;
    making->page.color = output_wants_color(path);
    making->page.drain = output_is_stdout(path) ? drain_to_stdout : NULL;
    struct error err;
    int status = STATUS_BAD_INPUT;
    if (job->kind->takes_pattern)
        making->pattern = compile_or_literal(job->pattern);
    if (job->kind->make(making, &err))
        status = output_finish(&making->page.text, path);
    else
        say("%s", err.message);
    if (making->pattern != NULL && pattern_gave_up(making->pattern))
        say("warning: matching %s was too much work for some names, which are left out",
            job->pattern);
    if (status == STATUS_OK && !output_is_stdout(path) && (diverted || job->interactive))
        say("wrote %s", path);
    buffer_free(&making->page.text);
    pattern_destroy(making->pattern);
    free(diverted);
    return status;
}

/* `spent` is the profile again if it may be destroyed, else NULL. */
static int run(const struct job *job, const struct profile *profile, struct profile *spent)
{
    struct making making = {.job = job};
    struct warnings warnings = {0};
    struct error err;
    bool opened = spent ? view_adopt(&making.view, spent, &job->view, &warnings, &err)
                        : view_open(&making.view, profile, &job->view, &warnings, &err);
    warnings_say(&warnings);
    if (!opened) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    int status = deliver(&making);
    view_close(&making.view);
    return status;
}

int job_run(const struct job *job, const struct profile *profile)
{
    return run(job, profile, NULL);
}

int job_run_command(struct job *job, struct reading *reading, const struct arguments *args)
{
    struct error err;
    if (!job_check(job, reading, args, &err))
        return arguments_reject(args, "%s", err.message);
    int status;
    struct profile *profile = reading_load_operands(reading, args, &status);
    if (profile != NULL)
        status = reading_check_type(profile, job->view.sample_index);
    if (status == STATUS_OK)
        return run(job, profile, profile);
    profile_destroy(profile);
    return status;
}
