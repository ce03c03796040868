/* A host that sends any records, and writes anything over its segment, to a real collector.
 *
 * The first byte turns tracing on if odd. Each step is then a type, a thread id, a count of
 * words and those words. Five types that no record has are steps of their own. */
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/collector.h"
#include "collector/output/queries.h"
#include "report/print/thread_listing.h"

enum { SCRIBBLE = 0, SCRIBBLE_MARKS = 252, ABANDON = 253, EXEC = 254, DRAIN = 255 };

static const struct wire_layout layout = {4, 4 * WIRE_MAX_RECORD_WORDS};

static struct wire_segment say_hello(struct collector *collector)
{
    char text[WIRE_SESSION_TEXT_SIZE];
    struct wire_session session;
    collector_session(collector, text);
    wire_session_parse(text, &session);
    int memory = memfd_create("fuzz", MFD_ALLOW_SEALING);
    if (ftruncate(memory, (off_t)wire_segment_size(layout)) != 0)
        abort();
    fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK);
    struct wire_segment segment = wire_segment_view(
        mmap(NULL, wire_segment_size(layout), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0),
        layout);
    segment.header->magic = WIRE_MAGIC;

    struct wire_hello hello = {WIRE_VERSION,
                               WIRE_HELLO_EXEC,
                               {session.secret[0], session.secret[1]},
                               layout,
                               .start_ns = clock_ns(CLOCK_MONOTONIC),
                               .name = "fuzz"};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA((struct cmsghdr *)control), &memory, sizeof memory);
    struct msghdr message = {.msg_iov = &(struct iovec){&hello, sizeof hello},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct sockaddr_un address;
    socklen_t length = wire_session_address(&session, &address);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(listener, (struct sockaddr *)&address, length) != 0 ||
        sendmsg(listener, &message, 0) < 0)
        abort();
    close(listener);
    close(memory);
    return segment;
}

static void send_record(const struct wire_segment *segment, const uint8_t *step, size_t size)
{
    char *body = wire_ring_claim(&segment->ring, size, segment->ring.capacity);
    if (body == NULL)
        return;
    memcpy(body, step + 3, size);
    /* The collector opens the objects that it is told of; this machine's files are not under test.
     */
    for (size_t i = sizeof(struct wire_object); step[0] == WIRE_OBJECT && i < size; i++)
        body[i] = (char)(body[i] == '/' ? '_' : body[i]);
    wire_ring_commit(body, size, step[0], step[1]);
}

static void play(struct collector *collector, const uint8_t *step, const uint8_t *end)
{
    struct wire_segment segment = say_hello(collector);
    for (size_t size; end - step >= 3 && (size_t)(end - step) >= 3 + (size = step[2] * 8U);
         step += 3 + size) {
        if (step[0] == EXEC) {
            munmap(segment.header, wire_segment_size(layout));
            segment = say_hello(collector);
        } else if (step[0] == DRAIN) {
            collector_phase(collector);
        } else if (step[0] == SCRIBBLE) {
            memcpy((char *)segment.header + step[1] * 8, step + 3, size);
        } else if (step[0] == SCRIBBLE_MARKS) {
            size_t marks_size = layout.ring_words / 8;
            memcpy((void *)segment.ring.aside, step + 3, size < marks_size ? size : marks_size);
        } else if (step[0] == ABANDON) {
            uint64_t *body = wire_ring_claim(&segment.ring, size, segment.ring.capacity);
            if (body != NULL && step[1] % 2 == 1)
                body[-1] = 0; /* Before even its header. */
        } else {
            send_record(&segment, step, size);
        }
    }
    munmap(segment.header, wire_segment_size(layout));
}

static void read_everything(struct collector *collector)
{
    text_list names = {0};
    KIND_EACH (kind)
        if (kind->values != VALUES_LEAKS) /* Those are read from a running program. */
            VEC_PUSH(&names, kind->name);
    query_resource_names(collector->sources, &names);
    VEC_EACH (name, &names) {
        struct query query = {.name = *name, .at_end = true};
        struct profile *profile = query_profile(collector->sources, query, NULL);
        if (profile == NULL || strchr(*name, '/') != NULL)
            abort();
        VEC_EACH (location, &profile->frames)
            if (*location >= profile->locations.count)
                abort();
        profile_destroy(profile);
    }
    VEC_FREE(&names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct settings settings;
    settings_init(&settings);
    settings.trace = data[0] & 1;
    struct collector *collector = collector_create(
        &settings, (struct collector_host){.pid = getpid()}, print_thread_dump, NULL);
    if (!collector_start(collector, NULL))
        abort();
    play(collector, data + 1, data + size);
    collector_stop(collector);
    read_everything(collector);
    collector_destroy(collector);
    settings_free(&settings);
    return 0;
}
