/* The routes of gperftools' remote protocol, but for `symbol`. */
#include "service/routes/route.h"

#include <string.h>

#include "collector/output/queries.h"
#include "profile/formats/write.h"

/* The profile for a legacy body, or NULL. If it is switched off, there is nothing to wait for:
 * the body starts with a warning, and the empty profile follows at once. */
static struct profile *capture_legacy(const struct route_call *call, int64_t default_seconds)
{
    struct capture_options capture = {.seconds = default_seconds, .one_address_space = true};
    if (!capture_seconds(call, &capture.seconds))
        return NULL;
    if (capture_explain_off(call->collector, call->profile, "%warn ", &call->response->body)) {
        buffer_putc(&call->response->body, '\n');
        capture.seconds = 0;
    }
    return capture_profile(call, capture);
}

static void send_legacy(const struct route_call *call, int64_t default_seconds,
                        void (*write_body)(const struct profile *, struct buffer *))
{
    struct profile *profile = capture_legacy(call, default_seconds);
    if (profile != NULL)
        write_body(profile, &call->response->body);
    capture_release(call, profile);
}

void answer_legacy_cpu(const struct route_call *call)
{
    send_legacy(call, DEFAULT_WINDOW_SECONDS, legacy_write_cpu);
    if (call->response->status == HTTP_OK)
        capture_attach(call, "profile", "");
}

void answer_legacy_heap(const struct route_call *call)
{
    send_legacy(call, 0, legacy_write_heap);
}

void answer_legacy_growth(const struct route_call *call)
{
    send_legacy(call, 0, legacy_write_growth);
}

static int64_t discarded_contentions(struct collector *collector)
{
    struct metadata metadata = {0};
    query_metadata(collector->sources, &metadata);
    int64_t count = metadata.lost_contentions;
    metadata_free(&metadata);
    return count;
}

void answer_legacy_contention(const struct route_call *call)
{
    int64_t before = discarded_contentions(call->collector);
    collector_record_all_contentions(call->collector, true);
    struct profile *profile = capture_legacy(call, DEFAULT_WINDOW_SECONDS);
    collector_record_all_contentions(call->collector, false);
    int64_t discarded = discarded_contentions(call->collector) - before;
    if (profile != NULL)
        legacy_write_contention(profile, discarded > 0 ? (uint64_t)discarded : 0,
                                &call->response->body);
    capture_release(call, profile);
}

/* The executable, since servers rewrite their arguments. The Perl client cannot take a NUL. */
void answer_legacy_cmdline(const struct route_call *call)
{
    struct process_listing list = {0};
    const struct listed_process *process = capture_process(call, &list);
    if (process != NULL)
        buffer_puts(&call->response->body, process->executable);
    process_listing_free(&list);
}
