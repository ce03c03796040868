#include "cli/record/recorded_copy.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "collector/output/save.h"
#include "load/source.h"
#include "profile/thread_dump.h"
#include "tables/kinds.h"

bool recorded_copy_begin(struct recorded_copy *copy, const struct settings *settings, pid_t pid,
                         const char *program, struct error *err)
{
    *copy = (struct recorded_copy){.start_ns = clock_ns(CLOCK_MONOTONIC)};
    snprintf(copy->source, sizeof copy->source, "pid:%d", pid);
    if (settings->http != NULL || settings->push != NULL || settings->every_ns != 0 ||
        settings->chosen != 0 || settings->wall || settings->drop_frames != NULL ||
        (settings->output != NULL && !settings_name_a_folder(settings)))
        return error_set(err,
                         "%s (pid %d) already runs under Sonde, with settings of its own; give "
                         "only --for and a folder, or add --outside for a separate recording",
                         program, pid);
    return settings->output != NULL
               ? folder_claim(&copy->folder, settings->output, pid, settings->force, err)
               : folder_claim_new(&copy->folder, NULL, program, pid, err);
}

static bool copy_route(const struct recorded_copy *copy, struct save *save, const char *route,
                       const char *file, struct error *err)
{
    struct buffer body = {0};
    bool ok = source_fetch_route(copy->source, route, &(struct source_options){0}, &body, err) &&
              save_add(save, file, &body, err);
    buffer_free(&body);
    return ok;
}

/* Without `start_ns`, it is all since the collector's start. */
static bool copy_kind(const struct recorded_copy *copy, struct save *save, const char *name,
                      int64_t start_ns, struct error *err)
{
    int64_t span_ms = (clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_MS + 1;
    char *route = start_ns ? xasprintf("%s?from=-%" PRId64 "ms", name, span_ms) : xstrdup(name);
    char *file = xasprintf("%s.pb.gz", name);
    bool ok = copy_route(copy, save, route, file, err);
    free(route);
    free(file);
    return ok;
}

static bool copy_all(const struct recorded_copy *copy, struct save *save, struct error *err)
{
    struct error why;
    int64_t start_ns = copy->start_ns;
    if (!copy_kind(copy, save, "cpu", start_ns, &why)) {
        start_ns = 0;
        if (!copy_kind(copy, save, "cpu", start_ns, err))
            return false;
        say("%s; so these profiles are of all the time since its start", why.message);
    }
    KIND_EACH (kind)
        if (kind->id != KIND_CPU && !(kind->flags & KIND_IS_ON_DEMAND) &&
            !copy_kind(copy, save, kind->name, kind_is_inspected(kind) ? 0 : start_ns, err))
            return false;
    return copy_route(copy, save, "goroutine?debug=2", THREADS_TEXT_FILE, err) &&
           copy_route(copy, save, "threads?format=json", THREADS_JSON_FILE, err);
}

bool recorded_copy_finish(struct recorded_copy *copy, char *path, size_t size, struct error *err)
{
    struct save save = {.draft = -1};
    bool ok = folder_ensure(&copy->folder, err) && save_begin(&save, &copy->folder, err) &&
              copy_all(copy, &save, err) && save_commit(&save, err);
    save_end(&save);
    if (ok)
        snprintf(path, size, "%s", copy->folder.shown);
    folder_release(&copy->folder);
    return ok;
}
