#include "service/push/target.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/fetch.h"
#include "http/secret.h"

#define INGEST_PATH "/ingest"

enum { MAX_KEY_BYTES = 1000 };

/* Empties `text`. */
static const char *keep(struct push_target *target, struct buffer *text)
{
    const char *kept = arena_copy(&target->storage, buffer_text(text), text->size);
    buffer_free(text);
    return kept;
}

/* Frees `text`. */
static const char *adopt(struct push_target *target, char *text)
{
    const char *kept = text != NULL ? arena_copy(&target->storage, text, strlen(text)) : NULL;
    free(text);
    return kept;
}

static void put_restricted(struct buffer *out, const char *text, const char *punctuation)
{
    for (size_t i = 0; text[i] != '\0' && i < MAX_KEY_BYTES; i++) {
        bool is_allowed = isascii(text[i]) && (isalnum(text[i]) || strchr(punctuation, text[i]));
        buffer_put(out, is_allowed ? &text[i] : "_", 1);
    }
}

void push_put_key(struct buffer *out, const char *key)
{
    /* Names that start with "__" are the server's. */
    size_t start = out->size;
    put_restricted(out, key, "_.");
    const char *written = buffer_text(out) + start;
    if (*written == '\0' || isdigit((unsigned char)*written) || strncmp(written, "__", 2) == 0 ||
        strcmp(written, "service_name") == 0) {
        out->size = start;
        buffer_puts(out, "exported_");
        put_restricted(out, key, "_.");
    }
}

void push_put_value(struct buffer *out, const char *value)
{
    size_t start = out->size;
    text_put_utf8(out, value);
    if (out->size - start > PUSH_MAX_VALUE_BYTES)
        for (out->size = start + PUSH_MAX_VALUE_BYTES; (out->data[out->size] & 0xC0) == 0x80;)
            out->size--;
}

bool push_value_fits_url(const char *value)
{
    return strpbrk(value, ",{}=") == NULL;
}

void push_target_set_service(struct push_target *target, const char *name)
{
    struct buffer service = {0};
    put_restricted(&service, name, "_.-/");
    target->service = keep(target, &service);
}

/* A later label of the same key wins. */
static void set_label(struct push_target *target, const char *key, const char *value)
{
    struct buffer text = {0};
    struct http_field label;
    push_put_key(&text, key);
    label.name = keep(target, &text);
    push_put_value(&text, value);
    label.value = keep(target, &text);
    VEC_EACH (earlier, &target->labels) {
        if (strcmp(earlier->name, label.name) == 0) {
            *earlier = label;
            return;
        }
    }
    VEC_PUSH(&target->labels, label);
}

static bool read_labels(struct push_target *target, const text_list *labels, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    if (gethostname(host, sizeof host - 1) == 0 && *host != '\0')
        set_label(target, "hostname", host);
    VEC_EACH (label, labels) {
        const char *equals = strchrnul(*label, '=');
        if (equals == *label || *equals == '\0' || equals[1] == '\0')
            return error_set(err, "label: expected KEY=VALUE, not \"%s\"", *label);
        char *key = xstrndup(*label, (size_t)(equals - *label));
        if (strcmp(key, "service_name") == 0)
            push_target_set_service(target, equals + 1);
        else
            set_label(target, key, equals + 1);
        free(key);
    }
    return target->labels.count <= PUSH_MAX_OWN_LABELS ||
           error_set(err, "label: Pyroscope has room for %d labels here, not %zu",
                     PUSH_MAX_OWN_LABELS, target->labels.count);
}

/* The message leaves the URL out: a malformed one may hide a password anywhere. */
static bool read_url(struct push_target *target, const char *url, struct error *err)
{
    static const char *const schemes[] = {"http://", "https://", "https+insecure://"};
    const char *host = NULL;
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) == 0)
            host = url + strlen(schemes[i]);
    if (host == NULL || *host == '\0' || *host == '/' || strpbrk(url, "?# \t\r\n") != NULL ||
        strchr(strchrnul(host, '/'), '@') != NULL)
        return error_set(err, "push: expected a URL such as http://pyroscope:4040, with no query; "
                              "a password with special characters belongs in push-auth");
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    size_t suffix = strlen(INGEST_PATH);
    if (url + length > host + suffix && strncmp(url + length - suffix, INGEST_PATH, suffix) == 0)
        length -= suffix;
    target->url = adopt(target, xasprintf("%.*s" INGEST_PATH, (int)length, url));
    target->public_url = adopt(target, fetch_public_url(target->url));
    return true;
}

static bool read_credentials(struct push_target *target, const char *setting, struct error *err)
{
    target->credentials = adopt(target, secret_read(setting, err));
    if (target->credentials == NULL)
        return error_prefix(err, "push-auth");
    return strchr(target->credentials, ':') != NULL ||
           error_set(err, "push-auth: expected USER:PASSWORD");
}

bool push_target_init(struct push_target *target, const struct settings *settings,
                      struct error *err)
{
    if (!read_url(target, settings->push, err) || !read_labels(target, &settings->labels, err) ||
        (settings->push_auth != NULL && !read_credentials(target, settings->push_auth, err)))
        return false;
    if (settings->push_ca != NULL) {
        target->trusted = adopt(target, realpath(settings->push_ca, NULL));
        if (target->trusted == NULL)
            return error_set_errno(err, "push-ca: cannot find %s", settings->push_ca);
    }
    if (settings->service != NULL)
        push_target_set_service(target, settings->service);
    if (settings->push_tenant != NULL) {
        struct buffer line = {0};
        buffer_puts(&line, "X-Scope-OrgID: ");
        text_put_printable(&line, settings->push_tenant);
        target->tenant = keep(target, &line);
    }
    return true;
}

void push_target_free(struct push_target *target)
{
    VEC_FREE(&target->labels);
    arena_free(&target->storage);
}

void push_target_put_url(const struct push_target *target, int64_t from_ns, int64_t until_ns,
                         struct buffer *out)
{
    struct buffer name = {0};
    buffer_printf(&name, "%s{", target->service != NULL ? target->service : "unknown_service");
    const char *separator = "";
    VEC_EACH (label, &target->labels) {
        if (push_value_fits_url(label->value)) {
            buffer_printf(&name, "%s%s=%s", separator, label->name, label->value);
            separator = ",";
        }
    }
    buffer_putc(&name, '}');
    buffer_printf(out, "%s?name=", target->url);
    http_put_encoded(out, buffer_text(&name));
    buffer_printf(out, "&from=%" PRId64 "&until=%" PRId64 "&spyName=sonde", from_ns / NS_PER_S,
                  (until_ns + NS_PER_S - 1) / NS_PER_S);
    buffer_free(&name);
}
