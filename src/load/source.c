#include "load/source.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "load/source_history.h"
#include "load/source_live.h"
#include "profile/filter.h"
#include "profile/formats/listed_names.h"
#include "profile/formats/read.h"
#include "profile/metadata.h"
#include "profile/recording.h"
#include "symbols/symbolize.h"

#define EXTENSION ".pb.gz"

enum { FILES_AHEAD = 2, FETCHES_AHEAD = 64 };

/* What -symbolize asks for. */
struct naming {
    bool local, remote, force, demangle;
    enum demangle_mode mode;
};

struct loader {
    struct source_options options;
    struct naming naming;
    struct warnings *warnings;
    struct error *err;
    bool has_fetched_url;
};

static bool parse_naming_word(const char *word, struct naming *naming)
{
    static const char *const modes[] = {
        [DEMANGLE_SHORT] = "demangle=default",
        [DEMANGLE_TEMPLATES] = "demangle=templates",
        [DEMANGLE_FULL] = "demangle=full",
        [DEMANGLE_NONE] = "demangle=none",
    };
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        if (strcasecmp(word, modes[mode]) == 0) {
            naming->mode = mode;
            return true;
        }
    }
    if (strcasecmp(word, "none") == 0 || strcasecmp(word, "no") == 0)
        naming->local = naming->remote = naming->demangle = false;
    else if (strcasecmp(word, "local") == 0 || strcasecmp(word, "fastlocal") == 0)
        naming->remote = false;
    else if (strcasecmp(word, "remote") == 0)
        naming->local = false;
    else if (strcasecmp(word, "force") == 0)
        naming->force = true;
    else
        return *word == '\0';
    return true;
}

static bool parse_naming(const char *text, struct naming *naming, struct error *err)
{
    *naming = (struct naming){.local = true, .remote = true, .demangle = true};
    char *copy = xstrdup(text ? text : "");
    bool valid = true;
    for (char *rest = copy; valid && rest != NULL;) {
        const char *word = strsep(&rest, ":");
        valid = parse_naming_word(word, naming) ||
                error_set(err,
                          "-symbolize: unknown choice '%s'; join these with ':': none, local, "
                          "remote, force, demangle=default|templates|full|none",
                          word);
    }
    free(copy);
    return valid;
}

bool source_options_check(const struct source_options *options, struct error *err)
{
    struct naming naming;
    return parse_naming(options->symbolize, &naming, err);
}

static int is_profile_file(const struct dirent *entry)
{
    const char *extension = strstr(entry->d_name, EXTENSION);
    return extension != NULL && strcmp(extension, EXTENSION) == 0;
}

static void explain_missing(const char *folder, const char *name, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_profile_file, alphasort);
    if (count < 0) {
        error_set_errno(err, "cannot read %s", folder);
        return;
    }
    struct buffer names = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&names, "%s%.*s", i > 0 ? ", " : "",
                      (int)(strlen(entries[i]->d_name) - strlen(EXTENSION)), entries[i]->d_name);
        free(entries[i]);
    }
    if (count == 0)
        error_set(err, "%s: a folder with no profiles, not a recording; " SOURCE_UNSAVED_ADVICE,
                  folder);
    else
        error_set(err, "%s: no profile '%s' in this recording; --profile takes: %s", folder, name,
                  buffer_text(&names));
    free((void *)entries);
    buffer_free(&names);
}

static const char *wanted_profile(const struct loader *loader)
{
    const char *name = loader->options.profile_name;
    if (name == NULL || strcmp(name, "profile") == 0)
        return "cpu";
    return strcmp(name, "goroutine") == 0 ? "threads" : name;
}

static bool has_profile_files(const char *folder)
{
    char *path = xasprintf("%s/cpu" EXTENSION, folder);
    bool has = access(path, F_OK) == 0;
    free(path);
    return has;
}

static struct profile *read_recording(struct loader *loader, const char *folder)
{
    const char *name = wanted_profile(loader);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *path = xasprintf("%s%s%s" EXTENSION, folder, slash, name);
    struct profile *profile = NULL;
    if (access(path, F_OK) == 0)
        profile = profile_read_file(path, loader->warnings, loader->err);
    else
        explain_missing(folder, name, loader->err);
    struct metadata metadata = {0};
    recording_check(folder, loader->warnings);
    recording_check(folder, &metadata.warnings);
    if (profile != NULL)
        metadata_write(&metadata, profile);
    metadata_free(&metadata);
    free(path);
    return profile;
}

/* The server is asked before local files are: without build ids, a file of the same name on this
 * machine may be another build. A BINARY is the user's word that it is not. */
static struct profile *read_url(struct loader *loader, const char *name, struct warnings *warnings)
{
    char *url = source_complete_url(name, &loader->options);
    struct profile *profile = source_fetch_url(url, &loader->options, warnings, loader->err);
    bool has_binary = loader->options.binary != NULL && loader->naming.local;
    if (profile != NULL && loader->naming.remote)
        source_ask_for_names(profile, url, has_binary ? 0 : PROFILE_NO_MAPPING, &loader->options,
                             warnings);
    loader->has_fetched_url = true;
    free(url);
    return profile;
}

char *source_shown_name(const char *name)
{
    if (strcmp(name, "-") == 0)
        return xstrdup("standard input");
    struct source_parts parts = source_split(name, NULL);
    char *shown = source_is_live(parts.name) ? fetch_public_url(parts.name) : xstrdup(parts.name);
    char *with_range = xasprintf("%s%s", shown, name + strlen(parts.name));
    free(shown);
    source_parts_free(&parts);
    return with_range;
}

static struct profile *read_live(struct loader *loader, const char *name)
{
    struct warnings own = {0};
    struct profile *profile = NULL;
    if (source_is_process(name))
        profile = source_fetch_process(name, &loader->options, &own, loader->err);
    else
        profile = read_url(loader, name, &own);
    char *shown = source_shown_name(name);
    warnings_move(loader->warnings, &own, shown);
    if (profile == NULL)
        error_prefix(loader->err, "%s", shown);
    free(shown);
    return profile;
}

/* Says why the range is not the one that was asked for. Another server ignores a range. */
static struct profile *check_range(struct loader *loader, const char *name, struct profile *profile)
{
    struct metadata metadata = {0};
    if (profile != NULL)
        metadata_read(&metadata, profile);
    char *shown = source_shown_name(name);
    VEC_EACH (note, &metadata.range_notes.lines)
        warnings_add_once(loader->warnings, "%s: %s", shown, *note);
    if (profile != NULL && metadata.range_to_ns == 0 && source_is_live(name)) {
        error_set(loader->err, "%s: this server has no history, so it cannot answer for a range",
                  shown);
        profile_destroy(profile);
        profile = NULL;
    }
    free(shown);
    metadata_free(&metadata);
    return profile;
}

static struct profile *read_live_range(struct loader *loader, const struct source_parts *parts)
{
    struct loader ranged = *loader;
    ranged.options.range = parts->range;
    return check_range(loader, parts->name, read_live(&ranged, parts->name));
}

static struct profile *read_source(struct loader *loader, const char *typed)
{
    struct source_parts parts = source_split(typed, &loader->options);
    const char *name = parts.name;
    bool is_range = range_text_is_set(parts.range);
    struct profile *profile;
    if (source_is_live(name) && parts.bad_range == NULL)
        profile = is_range ? read_live_range(loader, &parts) : read_live(loader, name);
    /* A recording that was killed young has a history, and no other file yet. */
    else if (is_range || parts.bad_range != NULL ||
             (source_has_local_history(name) && !has_profile_files(name)))
        profile = check_range(loader, name,
                              source_read_range(typed, wanted_profile(loader), &loader->options,
                                                loader->warnings, loader->err));
    else if (strcmp(name, "-") == 0)
        profile = profile_read_fd(STDIN_FILENO, "standard input", loader->warnings, loader->err);
    else if (file_is_folder(name))
        profile = read_recording(loader, name);
    else
        profile = profile_read_file(name, loader->warnings, loader->err);
    source_parts_free(&parts);
    return profile;
}

/* One of several sources. Another thread reads it while earlier ones are merged, so that the
 * servers of a fleet are also profiled over the same seconds. */
struct pending_source {
    struct loader loader;
    const char *name;
    struct profile *profile;
    struct warnings warnings;
    struct error err;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_abandoned;
    const struct source_options *asked; /* The caller's own options. */
};

static bool is_still_wanted(void *context)
{
    struct pending_source *pending = context;
    const struct source_options *asked = pending->asked;
    return !atomic_load(&pending->is_abandoned) &&
           (asked->keep_going == NULL || asked->keep_going(asked->context));
}

static void *read_pending(void *context)
{
    struct pending_source *pending = context;
    pending->profile = read_source(&pending->loader, pending->name);
    return NULL;
}

static void start_pending(struct pending_source *pending, const struct loader *loader,
                          const char *name, bool is_first)
{
    *pending = (struct pending_source){.loader = *loader, .name = name, .asked = &loader->options};
    pending->loader.warnings = &pending->warnings;
    pending->loader.err = &pending->err;
    if (is_first)
        return; /* The caller has nothing else to do yet, and can show its progress. */
    pending->loader.options.progress = NULL;
    pending->loader.options.keep_going = is_still_wanted;
    pending->loader.options.context = pending;
    pending->has_thread = pthread_create(&pending->thread, NULL, read_pending, pending) == 0;
}

/* With a NULL merger, only waits for the thread and discards its work. */
static bool finish_pending(struct pending_source *pending, struct loader *loader,
                           struct merger *merger)
{
    if (pending->has_thread)
        pthread_join(pending->thread, NULL);
    else if (merger != NULL)
        read_pending(pending);
    bool added = merger && pending->profile && merger_add(merger, pending->profile, &pending->err);
    if (merger != NULL && !added) {
        char *shown = source_shown_name(pending->name);
        if (pending->profile != NULL)
            error_prefix(&pending->err, "cannot merge %s", shown);
        error_set(loader->err, "%s", pending->err.message);
        free(shown);
    }
    VEC_EACH (line, &pending->warnings.lines)
        warnings_add(loader->warnings, "%s", *line);
    loader->has_fetched_url |= pending->loader.has_fetched_url;
    warnings_free(&pending->warnings);
    profile_destroy(pending->profile);
    return added;
}

/* Each source needs the memory that the last one freed. Handing it to the kernel and faulting it
 * in again took a tenth of a large merge. */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_TOP_PAD, 16 << 20);
}

static struct profile *read_sources(struct loader *loader, struct source_list sources)
{
    if (sources.count == 1)
        return read_source(loader, sources.names[0]);
    keep_freed_memory();
    const struct source_options *options = &loader->options;
    struct pending_source *queue = xcalloc(sources.count, sizeof *queue);
    struct merger *merger = merger_create();
    bool good = sources.count > 0 || error_set(loader->err, "no source was given");
    for (size_t done = 0, started = 0; done < (good ? sources.count : started); done++) {
        for (; good && started < sources.count; started++) {
            const char *name = sources.names[started];
            if (started - done > (source_is_live(name) ? FETCHES_AHEAD : FILES_AHEAD))
                break;
            start_pending(&queue[started], loader, name, started == 0);
        }
        if (options->progress != NULL && done > 0)
            options->progress(options->context, "merging", (double)done / (double)sources.count);
        good = finish_pending(&queue[done], loader, good ? merger : NULL);
        for (size_t later = done + 1; !good && later < started; later++)
            atomic_store(&queue[later].is_abandoned, true);
    }
    free(queue);
    struct profile *sum = merger_finish(merger);
    malloc_trim(0); /* What was kept for the next source. */
    if (good)
        return sum;
    profile_destroy(sum);
    return NULL;
}

/* Only a regular file is opened: a peek would eat the start of a pipe. */
bool source_is_binary(const char *path)
{
    struct stat status;
    char magic[SELFMAG];
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_elf = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf;
}

static bool has_only_addresses(const struct profile *profile)
{
    VEC_EACH (mapping, &profile->mappings)
        if (mapping->file != 0)
            return false;
    return profile->functions.count == 0 && profile->locations.count > 0;
}

static void name_frames(const struct loader *loader, struct profile *profile)
{
    const struct naming *naming = &loader->naming;
    struct symbolize_options options = {.binary = loader->options.binary, .force = naming->force};
    if (options.binary != NULL && profile->mappings.count == 0) {
        profile_add_mapping(profile, (struct profile_mapping){0});
        VEC_EACH (location, &profile->locations)
            location->mapping = 0;
    }
    if (naming->local)
        symbolize_profile(profile, &options, loader->warnings);
    if (naming->local)
        listed_names_apply(profile);
    if (naming->local && options.binary == NULL && has_only_addresses(profile))
        warnings_add(loader->warnings, "the profile has addresses but no names; give the program's "
                                       "file before it, as in BINARY SOURCE");
    if (naming->demangle)
        symbolize_demangle(profile, naming->mode, naming->force || naming->mode != DEMANGLE_SHORT);
}

void source_name_profile(struct profile *profile, const struct source_options *options,
                         struct warnings *warnings)
{
    struct loader loader = {.options = *options, .warnings = warnings};
    parse_naming(options->symbolize, &loader.naming, NULL);
    name_frames(&loader, profile);
    profile_apply_drop_frames(profile, warnings);
}

/* Consumes `profile`. */
static struct profile *subtract_bases(struct loader *loader, struct profile *profile,
                                      const struct source_comparison *comparison)
{
    struct profile *base = read_sources(loader, comparison->bases);
    struct profile *difference = NULL;
    if (base != NULL && (!comparison->normalize || profile_normalize(profile, base, loader->err)))
        difference = profile_subtract(profile, base, comparison->kind, loader->err);
    profile_destroy(base);
    profile_destroy(profile);
    return difference;
}

struct profile *source_load_compared(struct source_list sources,
                                     const struct source_comparison *comparison,
                                     const struct source_options *options,
                                     struct warnings *warnings, struct error *err)
{
    struct loader loader = {.options = *options, .warnings = warnings, .err = err};
    if (!parse_naming(options->symbolize, &loader.naming, err))
        return NULL;
    if (sources.count > 1 && source_is_binary(sources.names[0])) {
        loader.options.binary = sources.names[0];
        sources = (struct source_list){sources.names + 1, sources.count - 1};
    }
    struct profile *profile = read_sources(&loader, sources);
    if (profile != NULL && comparison->bases.count > 0)
        profile = subtract_bases(&loader, profile, comparison);
    if (profile == NULL)
        return NULL;
    name_frames(&loader, profile);
    profile_apply_drop_frames(profile, warnings);
    if (options->save_copy && loader.has_fetched_url)
        source_save_copy(profile, warnings);
    return profile;
}

struct profile *source_load(struct source_list sources, const struct source_options *options,
                            struct warnings *warnings, struct error *err)
{
    return source_load_compared(sources, &(struct source_comparison){0}, options, warnings, err);
}
