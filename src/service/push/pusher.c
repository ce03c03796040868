#include "service/push/pusher.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/wording.h"
#include "http/fetch.h"
#include "profile/merge.h"
#include "service/push/outbox.h"
#include "tables/kinds.h"

#define SEND_TIMEOUT_MS 10000

/* At the end: how long the server may take to accept the next profile, and all of them. */
#define FINAL_STEP_NS (3 * NS_PER_S)
#define FINAL_TOTAL_NS (10 * NS_PER_S)

struct pusher {
    struct push_target target;
    int64_t interval_ns;
    struct collector *collector;
    bool is_started;
    pthread_t thread;

    /* The thread's own. */
    struct query_window *windows[KIND_COUNT];
    int64_t interval_start_ns; /* Unix time. */
    struct outbox outbox;
    struct fetch_session session; /* Setting up TLS costs far more than a push. */
    bool has_complained;

    pthread_mutex_t lock;
    pthread_cond_t finishing;
    int64_t deadline_ns; /* 0 until the pusher finishes. Under `lock`. */
};

struct pusher *pusher_create(const struct settings *settings, struct error *err)
{
    struct pusher *pusher = xmalloc(sizeof *pusher);
    *pusher = (struct pusher){
        .interval_ns = settings->push_every_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .finishing = PTHREAD_COND_INITIALIZER,
    };
    if (push_target_init(&pusher->target, settings, err))
        return pusher;
    pusher_finish(pusher);
    return NULL;
}

static int64_t now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* An open window would switch on a kind that is counted on demand. */
static void open_windows(struct pusher *pusher)
{
    struct sources *sources = pusher->collector->sources;
    KIND_EACH (kind) {
        bool is_wanted =
            (kind->flags & KIND_IS_PUSHED) && (!(kind->flags & KIND_IS_ON_DEMAND) ||
                                               query_switched_off_by(sources, kind->name) == NULL);
        if (is_wanted && pusher->windows[kind->id] == NULL)
            pusher->windows[kind->id] =
                query_window_open(sources, (struct query){.name = kind->name}, NULL);
    }
    const char *event = sources->store->event.name;
    if (event != NULL && pusher->windows[KIND_EVENT] == NULL)
        pusher->windows[KIND_EVENT] =
            query_window_open(sources, (struct query){.name = event}, NULL);
}

/* By default the service is named after the command, as it was typed. */
static void name_service(struct pusher *pusher)
{
    struct metadata metadata = {0};
    query_metadata(pusher->collector->sources, &metadata);
    if (metadata.command != NULL) {
        bool is_quoted = metadata.command[0] == '\'';
        char *program = metadata.command + is_quoted;
        program[strcspn(program, is_quoted ? "'" : " ")] = '\0';
        if (*basename(program) != '\0')
            push_target_set_service(&pusher->target, basename(program));
    }
    metadata_free(&metadata);
}

static void queue(struct pusher *pusher, const char *name, struct profile *profile, int64_t end_ns)
{
    if (profile == NULL)
        return;
    profile->time_ns = pusher->interval_start_ns;
    profile->duration_ns = end_ns - pusher->interval_start_ns;
    struct upload upload = {0};
    if (upload_build(&upload, &pusher->target, name, profile))
        outbox_add(&pusher->outbox, upload, now());
}

static void keep_types(struct profile *profile, const char *prefix)
{
    for (size_t type = 0; type < profile->sample_types.count; type++) {
        const char *name = profile_text(profile, profile->sample_types.items[type].type);
        bool is_kept = text_starts_with(name, prefix);
        for (size_t sample = 0; !is_kept && sample < profile->samples.count; sample++)
            profile_values(profile, sample)[type] = 0;
    }
}

/* Once the program has ended nothing is live, so the last interval shows what it left, as the
 * files do. Consumes `interval`. */
static struct profile *with_heap_at_end(struct pusher *pusher, struct profile *interval)
{
    struct query query = {.name = "heap", .at_end = true};
    struct profile *left = query_profile(pusher->collector->sources, query, NULL);
    keep_types(interval, "alloc_");
    keep_types(left, "inuse_");
    struct profile *both = profile_merge(interval, left, NULL);
    profile_destroy(interval);
    profile_destroy(left);
    return both;
}

static void end_interval(struct pusher *pusher, bool is_last)
{
    if (pusher->target.service == NULL)
        name_service(pusher);
    int64_t end_ns = clock_ns(CLOCK_REALTIME);
    KIND_EACH (kind) {
        if (pusher->windows[kind->id] == NULL)
            continue;
        struct profile *profile = query_window_take(pusher->windows[kind->id], true);
        if (is_last && kind->id == KIND_HEAP)
            profile = with_heap_at_end(pusher, profile);
        queue(pusher, kind->name, profile, end_ns);
    }

    /* The other kinds that describe a moment are sent whole, as resources are. The event has a
     * window. A look at memory costs too much for every push. */
    text_list snapshots = {0};
    KIND_EACH (kind)
        if ((kind->flags & KIND_IS_MOMENT) && !(kind->flags & KIND_IS_PUSHED) &&
            kind->values != VALUES_LOOK && kind->values != VALUES_LEAKS)
            VEC_PUSH(&snapshots, kind->name);
    query_resource_names(pusher->collector->sources, &snapshots);
    VEC_EACH (name, &snapshots) {
        struct query query = {.name = *name, .at_end = is_last};
        struct query_window *window =
            pusher->windows[store_kind(pusher->collector->store, *name)->id];
        queue(pusher, *name,
              window != NULL ? query_window_take(window, true)
                             : query_profile(pusher->collector->sources, query, NULL),
              end_ns);
    }
    VEC_FREE(&snapshots);
    pusher->interval_start_ns = end_ns;
    open_windows(pusher);
}

/* Waits until then, or until the pusher finishes. Returns the deadline, or 0 if there is none. */
static int64_t wait_until(struct pusher *pusher, int64_t time_ns)
{
    struct timespec until = {time_ns / NS_PER_S, time_ns % NS_PER_S};
    pthread_mutex_lock(&pusher->lock);
    while (pusher->deadline_ns == 0 && now() < time_ns)
        pthread_cond_clockwait(&pusher->finishing, &pusher->lock, CLOCK_MONOTONIC, &until);
    int64_t deadline_ns = pusher->deadline_ns;
    pthread_mutex_unlock(&pusher->lock);
    return deadline_ns;
}

static bool has_time_left(void *context)
{
    int64_t deadline_ns = wait_until(context, 0);
    return deadline_ns == 0 || now() < deadline_ns;
}

static const char *remedy_for(int status)
{
    switch (status) {
    case HTTP_UNAUTHORIZED:
    case HTTP_FORBIDDEN:
        return "; check push-auth and push-tenant";
    case HTTP_NOT_FOUND:
    case HTTP_METHOD_NOT_ALLOWED:
        return "; is that a Pyroscope server?";
    default:
        return status / 100 == 3 ? "; set push to the URL that it redirects to" : "";
    }
}

/* A limit of Pyroscope's. It answers 422 for most, and before 2.2.0 for the passing ones too. */
struct refusal {
    const char *words; /* In its answer. */
    const char *reason;
    bool may_pass;
};

static const struct refusal *find_refusal(int status, struct buffer *answer)
{
    static const struct refusal refusals[] = {
        {"rate limit", "; its rate limit was reached (ingestion_rate_mb)", true},
        {"series limit", "; it has too many series (max_global_series_per_tenant)", true},
        {"samples count limit", "; it takes fewer stacks (max_profile_stacktrace_samples)", false},
        {"exceeds the size limit", "; it takes smaller profiles (max_profile_size_bytes)", false},
        {"label names; limit", "; it takes fewer labels (max_label_names_per_series)", false},
        {"invalid labels", "; it finds a label invalid", false},
    };
    for (size_t i = 0; status / 100 == 4 && i < COUNT_OF(refusals); i++)
        if (strstr(buffer_text(answer), refusals[i].words) != NULL)
            return &refusals[i];
    return NULL;
}

/* Speaks once for each outage. The server's own words stay out: they may repeat a credential. */
static void tell_outcome(struct pusher *pusher, int status, const char *reason,
                         const struct error *err)
{
    const char *url = pusher->target.public_url;
    bool has_failed = status / 100 != 2;
    wording_log(pusher->collector->store, "push to %s: status %d", url, status);
    if (has_failed && !pusher->has_complained && status == OUTBOX_NO_ANSWER)
        say("cannot push: %s", err->message);
    else if (has_failed && !pusher->has_complained)
        say("cannot push: %s answered with status %d%s", url, status, reason);
    /* While some profile is refused every time, the others' success is no recovery. */
    if (has_failed)
        pusher->has_complained = true;
    else if (pusher->outbox.pause_ns > 0)
        pusher->has_complained = false;
}

/* Returns the status. */
static int send_front(struct pusher *pusher, struct upload *upload)
{
    const char *headers[] = {buffer_text(&upload->content_type), pusher->target.tenant, NULL};
    struct fetch_request request = {
        .url = buffer_text(&upload->url),
        .headers = headers,
        .credentials = pusher->target.credentials,
        .body = upload->body.data,
        .body_size = upload->body.size,
        .timeout_ms = SEND_TIMEOUT_MS,
        .tls.ca = pusher->target.trusted,
        .session = &pusher->session,
        .wants_status_only = true,
        .keep_going = has_time_left,
        .context = pusher,
    };
    struct fetch_response response = {0};
    struct error err;
    int status = fetch(&request, &response, &err) ? response.status : OUTBOX_NO_ANSWER;
    const struct refusal *refusal = find_refusal(status, &response.body);
    buffer_free(&response.body);
    tell_outcome(pusher, status, refusal != NULL ? refusal->reason : remedy_for(status), &err);
    bool may_pass = refusal != NULL && refusal->may_pass;
    outbox_settle(&pusher->outbox, may_pass ? OUTBOX_TOO_MANY : status, now());
    if (status / 100 != 2)
        outbox_delay(&pusher->outbox, response.retry_after_s, now());
    return status;
}

static void set_deadline(struct pusher *pusher, int64_t deadline_ns)
{
    pthread_mutex_lock(&pusher->lock);
    pusher->deadline_ns = deadline_ns;
    pthread_cond_signal(&pusher->finishing);
    pthread_mutex_unlock(&pusher->lock);
}

static void send_the_rest(struct pusher *pusher, int64_t timeout_ns)
{
    struct outbox *outbox = &pusher->outbox;
    int64_t last_start_ns = now() + FINAL_TOTAL_NS - FINAL_STEP_NS;
    int64_t deadline_ns = now() + timeout_ns;
    outbox->ready_ns = now();
    outbox->pause_ns = 0;
    for (struct upload *upload; (upload = outbox_front(outbox, now())) != NULL;) {
        if (outbox->ready_ns >= deadline_ns || now() >= deadline_ns)
            return;
        struct timespec ready = {outbox->ready_ns / NS_PER_S, outbox->ready_ns % NS_PER_S};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ready, NULL);
        set_deadline(pusher, deadline_ns);
        int status = send_front(pusher, upload);
        if (status == OUTBOX_NO_ANSWER)
            return;
        if (status / 100 == 2 && now() < last_start_ns)
            deadline_ns = now() + FINAL_STEP_NS;
    }
}

static void *push_until_finished(void *context)
{
    struct pusher *pusher = context;
    struct outbox *outbox = &pusher->outbox;
    int64_t due_ns = now() + pusher->interval_ns;
    int64_t deadline_ns;
    for (;;) {
        bool sends_first = outbox_front(outbox, now()) != NULL && outbox->ready_ns < due_ns;
        deadline_ns = wait_until(pusher, sends_first ? outbox->ready_ns : due_ns);
        if (deadline_ns != 0)
            break;
        struct upload *upload = outbox_front(outbox, now());
        if (now() >= due_ns) {
            end_interval(pusher, false);
            due_ns += ((now() - due_ns) / pusher->interval_ns + 1) * pusher->interval_ns;
        } else if (upload != NULL) {
            send_front(pusher, upload);
        }
    }
    /* A request that hung has used the time up; looking up symbols does not count. */
    int64_t timeout_ns = pusher->outbox.pause_ns > 0 ? deadline_ns - now() : FINAL_STEP_NS;
    end_interval(pusher, true);
    send_the_rest(pusher, timeout_ns);
    fetch_session_close(&pusher->session);
    return NULL;
}

bool pusher_start(struct pusher *pusher, struct collector *collector, struct error *err)
{
    pusher->collector = collector;
    pusher->outbox.byte_limit = collector->store->table_limit;
    pusher->interval_start_ns = clock_ns(CLOCK_REALTIME);
    open_windows(pusher);
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(&pusher->thread, NULL, push_until_finished, pusher);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pusher->is_started = failure == 0;
    return pusher->is_started || error_set(err, "cannot start pushing: %s", strerror(failure));
}

void pusher_finish(struct pusher *pusher)
{
    if (pusher == NULL)
        return;
    if (pusher->is_started) {
        set_deadline(pusher, now() + FINAL_STEP_NS);
        pthread_join(pusher->thread, NULL);
    }
    outbox_clear(&pusher->outbox);
    if (pusher->outbox.lost > 0)
        say("%" PRIu64 " profile%s never reached %s", pusher->outbox.lost,
            pusher->outbox.lost == 1 ? "" : "s", pusher->target.public_url);
    for (size_t i = 0; i < KIND_COUNT; i++)
        query_window_close(pusher->windows[i]);
    push_target_free(&pusher->target);
    free(pusher);
}
