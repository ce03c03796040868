#include "load/source_live.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "http/message.h"
#include "load/local.h"
#include "load/source_history.h"
#include "profile/formats/proto.h"
#include "profile/formats/read.h"

#define DIGITS "0123456789"
#define ROUTES "/debug/pprof"

enum { USUAL_SECONDS = 30, USUAL_TIMEOUT_S = 60, GRACE_S = 5, QUOTED_BYTES = 300 };

struct fetch_wait {
    const struct source_options *options;
    int64_t start_ns, seconds;
};

bool source_is_process(const char *name)
{
    return text_starts_with(name, "pid:") && access(name, F_OK) != 0;
}

static bool is_address(const char *name)
{
    size_t host = strcspn(name, "/?");
    const char *colon = memrchr(name, ':', host);
    if (colon == NULL || access(name, F_OK) == 0)
        return false;
    size_t port = strspn(colon + 1, DIGITS);
    return source_is_process(name) || strncmp(colon, "://", 3) == 0 ||
           (port > 0 && colon + 1 + port == name + host);
}

bool source_is_live(const char *name)
{
    struct source_parts parts = source_split(name, NULL);
    bool is_live = is_address(parts.name);
    source_parts_free(&parts);
    return is_live;
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    return length >= strlen(suffix) &&
           memcmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static void put_route_name(struct buffer *url, const char *name)
{
    for (; *name != '\0'; name++)
        buffer_printf(url, isalnum((unsigned char)*name) || strchr("_-.", *name) ? "%c" : "%%%02X",
                      (unsigned char)*name);
}

static void put_query(struct buffer *url, const char *query, const struct source_options *options)
{
    int seconds = options->seconds;
    char separator = '?';
    while (*query == '?' || *query == '&') {
        size_t length = strcspn(++query, "&#");
        if (length > 0 && (seconds <= 0 || !text_starts_with(query, "seconds="))) {
            buffer_printf(url, "%c%.*s", separator, (int)length, query);
            separator = '&';
        }
        query += length;
    }
    if (seconds > 0)
        buffer_printf(url, "%cseconds=%d", separator, seconds);
    if (!range_text_is_set(options->range))
        return;
    char *from;
    char *to;
    range_text_for_server(options->range, &from, &to);
    buffer_printf(url, "%cfrom=", seconds > 0 ? '&' : separator);
    http_put_encoded(url, from);
    buffer_puts(url, "&to=");
    http_put_encoded(url, to);
    free(from);
    free(to);
}

char *source_complete_url(const char *name, const struct source_options *options)
{
    struct buffer url = {0};
    const char *colon = name + strcspn(name, ":/?");
    bool has_scheme = strncmp(colon, "://", 3) == 0;
    const char *host = has_scheme ? colon + 3 : name;
    const char *path = host + strcspn(host, "/?#");
    const char *query = path + strcspn(path, "?#");
    if (!has_scheme)
        buffer_puts(&url, *name == ':' ? "http://localhost" : "http://");

    size_t length = query - path - (query > path && query[-1] == '/');
    if (length == 0 || ends_with(path, length, ROUTES)) {
        const char *profile = options->profile_name;
        buffer_put(&url, name, path + length - name);
        buffer_puts(&url, length == 0 ? ROUTES "/" : "/");
        const char *cpu = range_text_is_set(options->range) ? "cpu" : "profile";
        put_route_name(&url, profile && strcmp(profile, "cpu") != 0 ? profile : cpu);
    } else {
        buffer_put(&url, name, query - name);
    }
    put_query(&url, query, options);
    return buffer_text(&url);
}

/* The text after `key`, which includes its '='; or NULL. */
static const char *find_parameter(const char *url, const char *key)
{
    for (const char *at = url + strcspn(url, "?"); *at != '\0'; at += 1 + strcspn(at + 1, "&"))
        if (strncmp(at + 1, key, strlen(key)) == 0)
            return at + 1 + strlen(key);
    return NULL;
}

int source_only_pid(const char *typed)
{
    struct source_parts parts = source_split(typed, NULL);
    const char *stated = source_is_live(parts.name) ? find_parameter(parts.name, "pid=") : NULL;
    long pid = stated != NULL ? strtol(stated, NULL, 10) : 0;
    struct local_target target;
    struct error err;
    if (source_is_process(parts.name) &&
        local_find((pid_t)strtol(parts.name + strlen("pid:"), NULL, 10), &target, &err))
        pid = target.only_pid;
    source_parts_free(&parts);
    return pid > 0 && pid <= INT_MAX ? (int)pid : 0;
}

/* How long the server will collect before it answers. */
static int64_t seconds_of(const char *url)
{
    const char *stated = find_parameter(url, "seconds=");
    if (stated == NULL)
        return ends_with(url, strcspn(url, "?"), "/pprof/profile") ? USUAL_SECONDS : 0;
    long seconds = strtol(stated, NULL, 10);
    return seconds > 0 && seconds < INT_MAX ? seconds : 0;
}

static bool show_progress(void *context)
{
    const struct fetch_wait *wait = context;
    double elapsed = (double)(clock_ns(CLOCK_MONOTONIC) - wait->start_ns) / NS_PER_S;
    if (wait->options->progress != NULL && elapsed < (double)wait->seconds)
        wait->options->progress(wait->options->context, "collecting",
                                elapsed / (double)wait->seconds);
    return wait->options->keep_going == NULL || wait->options->keep_going(wait->options->context);
}

static bool explain_status(struct fetch_response *response, struct error *err)
{
    const char *text = buffer_text(&response->body);
    text += strspn(text, " \t\r\n");
    size_t length = *text == '<' ? 0 : strcspn(text, "\r\n");
    return error_set(
        err, "the server answered with status %d%s%.*s%s", response->status, length > 0 ? ": " : "",
        length < QUOTED_BYTES ? (int)length : QUOTED_BYTES, text,
        response->status == 401 ? " (give credentials as USER:TOKEN@HOST or in ~/.netrc)" : "");
}

static bool fetch_with_progress(struct fetch_request request, const struct source_options *options,
                                struct fetch_response *response, struct error *err)
{
    struct fetch_wait wait = {options, clock_ns(CLOCK_MONOTONIC), seconds_of(request.url)};
    int64_t usual_s = wait.seconds > 0 ? wait.seconds * 3 / 2 : USUAL_TIMEOUT_S;
    request.timeout_ms = 1000 * (options->timeout > 0 ? options->timeout : usual_s + GRACE_S);
    request.tls = options->tls;
    request.keep_going = show_progress;
    request.context = &wait;
    return fetch(&request, response, err) &&
           (response->status == 200 || explain_status(response, err));
}

/* A process that nobody records has no history. */
static bool find_process(pid_t pid, const char *route, struct local_target *target,
                         struct error *err)
{
    if (local_find(pid, target, err))
        return true;
    if (local_read_from_outside == NULL || text_starts_with(route, "history") ||
        find_parameter(route, "from=") != NULL)
        return false;
    bool is_dump =
        text_starts_with_any(route, (const char *const[]){"threads", "goroutine", "resident",
                                                          "mmap", "leaks", "lost", "kept", NULL});
    enum local_need need = is_dump                             ? LOCAL_NEEDS_NOW
                           : find_parameter(route, "seconds=") ? LOCAL_NEEDS_WINDOW
                                                               : LOCAL_NEEDS_PAST;
    return local_read_from_outside(pid, need, target, err);
}

static bool ask_process(const char *name, const char *route, const struct source_options *options,
                        struct fetch_response *response, struct error *err)
{
    const char *number = name + strlen("pid:");
    long pid = number[strspn(number, DIGITS)] == '\0' ? strtol(number, NULL, 10) : 0;
    if (pid <= 0 || pid > INT_MAX)
        return error_set(err, "not a process id; 'sonde ps' lists them");
    struct local_target target = {0};
    if (!find_process((pid_t)pid, route, &target, err))
        return false;

    struct buffer url = {0};
    buffer_printf(&url, "http://localhost" ROUTES "/%s", route);
    if (target.only_pid != 0)
        buffer_printf(&url, "%cpid=%d", strchr(route, '?') ? '&' : '?', target.only_pid);
    struct fetch_request request = {
        .url = buffer_text(&url), .socket = target.socket, .is_trusted = local_is_trusted};
    bool fetched = fetch_with_progress(request, options, response, err);
    buffer_free(&url);
    return fetched;
}

char *source_sibling_url(const char *url, const char *route)
{
    const char *host = strstr(url, "://") + strlen("://");
    const char *path = host + strcspn(host, "/?");
    const char *slash = memrchr(path, '/', strcspn(path, "?"));
    const char *pid = find_parameter(url, "pid=");
    struct buffer sibling = {0};
    buffer_printf(&sibling, "%.*s/%s", (int)((slash ? slash : path) - url), url, route);
    if (pid != NULL)
        buffer_printf(&sibling, "%cpid=%.*s", strchr(route, '?') ? '&' : '?',
                      (int)strspn(pid, DIGITS), pid);
    return buffer_text(&sibling);
}

static bool fetch_route(const char *name, const char *route, const struct source_options *options,
                        struct fetch_response *response, struct error *err)
{
    if (source_is_process(name))
        return ask_process(name, route, options, response, err);
    char *own = source_complete_url(name, options);
    char *url = source_sibling_url(own, route);
    bool fetched =
        fetch_with_progress((struct fetch_request){.url = url, .check_start = options->check_start},
                            options, response, err);
    free(url);
    free(own);
    return fetched;
}

bool source_fetch_route(const char *name, const char *route, const struct source_options *options,
                        struct buffer *body, struct error *err)
{
    struct fetch_response response = {0};
    bool fetched = fetch_route(name, route, options, &response, err);
    if (fetched) {
        buffer_put(body, response.body.data, response.body.size);
    } else {
        char *shown = fetch_public_url(name);
        error_prefix(err, "%s", shown);
        free(shown);
    }
    buffer_free(&response.body);
    return fetched;
}

struct history *source_fetch_history(const char *name, const struct source_options *options,
                                     struct warnings *warnings, struct error *err)
{
    struct buffer route = {0};
    struct fetch_response response = {0};
    buffer_puts(&route, HISTORY_FILE_NAME);
    put_query(&route, "", &(struct source_options){.range = options->range});
    bool fetched = fetch_route(name, buffer_text(&route), options, &response, err);
    if (response.status == HTTP_NOT_FOUND)
        error_set(err, "this server has no history: it is not Sonde's, or of an earlier release");
    struct history *history = fetched ? history_open_buffer(&response.body, warnings, err) : NULL;
    buffer_free(&response.body);
    buffer_free(&route);
    return history;
}

/* Frees the response's body. */
static struct profile *read_response(bool fetched, struct fetch_response *response,
                                     struct warnings *warnings, struct error *err)
{
    struct profile *profile =
        fetched ? profile_read(response->body.data, response->body.size, warnings, err) : NULL;
    buffer_free(&response->body);
    return profile;
}

struct profile *source_fetch_url(const char *url, const struct source_options *options,
                                 struct warnings *warnings, struct error *err)
{
    struct fetch_response response = {0};
    struct fetch_request request = {.url = url, .check_start = profile_check_start};
    bool fetched = fetch_with_progress(request, options, &response, err);
    return read_response(fetched, &response, warnings, err);
}

struct profile *source_fetch_process(const char *name, const struct source_options *options,
                                     struct warnings *warnings, struct error *err)
{
    struct buffer route = {0};
    struct fetch_response response = {0};
    put_route_name(&route, options->profile_name ? options->profile_name : "cpu");
    put_query(&route, "", options);
    bool fetched = ask_process(name, buffer_text(&route), options, &response, err);
    buffer_free(&route);
    return read_response(fetched, &response, warnings, err);
}

static void put_name_part(struct buffer *path, const char *text)
{
    const char *slash = strrchr(text, '/');
    text = slash ? slash + 1 : text;
    for (size_t i = 0; i < 40 && text[i] != '\0'; i++)
        buffer_putc(path, isalnum((unsigned char)text[i]) || text[i] == '-' ? text[i] : '_');
    if (*text != '\0')
        buffer_putc(path, '.');
}

/* Creates FOLDER/pprof.PROGRAM.TYPE.NNN.pb.gz with the first free number. */
static int create_copy(const struct profile *profile, struct buffer *path)
{
    const char *chosen = getenv("PPROF_TMPDIR");
    const char *home = getenv("HOME");
    if (chosen != NULL && *chosen != '\0')
        buffer_puts(path, chosen);
    else
        buffer_printf(path, "%s/pprof", home != NULL && *home != '\0' ? home : ".");
    mkdir(buffer_text(path), 0700);
    buffer_puts(path, "/pprof.");
    if (profile->mappings.count > 0)
        put_name_part(path, profile_text(profile, profile->mappings.items[0].file));
    size_t last_type = profile->sample_types.count - 1;
    put_name_part(path, profile_text(profile, profile->sample_types.items[last_type].type));
    for (size_t stem = path->size, number = 1;; number++) {
        path->size = stem;
        buffer_printf(path, "%03zu.pb.gz", number);
        int fd = open(buffer_text(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

void source_save_copy(const struct profile *profile, struct warnings *warnings)
{
    struct buffer path = {0};
    struct buffer packed = {0};
    proto_encode_gzip(profile, &packed);
    int fd = create_copy(profile, &path);
    if (fd >= 0 && file_write_fd(fd, packed.data, packed.size)) {
        say("saved a copy in %s", buffer_text(&path));
    } else {
        struct error err;
        error_set_errno(&err, "cannot save a copy in %s", buffer_text(&path));
        warnings_add(warnings, "%s", err.message);
        if (fd >= 0)
            unlink(buffer_text(&path));
    }
    if (fd >= 0)
        close(fd);
    buffer_free(&packed);
    buffer_free(&path);
}
