#include "http/fetch.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "http/certificates.h"

#define INSECURE_SCHEME "https+insecure://"

enum { CONNECT_TIMEOUT_S = 15, MOST_REDIRECTS = 5, MOST_SKIPPED_BYTES = 64 << 10 };

/* The libcurl that we load may be older or newer than its headers here. */
#define OPTION_PROTOCOLS ((CURLoption)(CURLOPTTYPE_LONG + 181))
#define OPTION_QUICK_EXIT ((CURLoption)(CURLOPTTYPE_LONG + 322))
#define INFO_BUILT_IN_CERTIFICATES ((CURLINFO)(CURLINFO_STRING + 61))

/* Linking libcurl would double the time that `sonde` takes to start, and most runs never fetch. */
static struct {
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_setopt) *easy_setopt;
    __typeof__(curl_easy_perform) *easy_perform;
    __typeof__(curl_easy_getinfo) *easy_getinfo;
    __typeof__(curl_easy_reset) *easy_reset;
    __typeof__(curl_easy_cleanup) *easy_cleanup;
    __typeof__(curl_easy_strerror) *easy_strerror;
    __typeof__(curl_slist_append) *slist_append;
    __typeof__(curl_slist_free_all) *slist_free_all;
    __typeof__(curl_global_init) *global_init;
    bool is_loaded;
} curl;

#define LOAD(library, name) ((curl.name = dlsym(library, "curl_" #name)) != NULL)

static void load_curl(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    curl.is_loaded = library != NULL && LOAD(library, easy_init) && LOAD(library, easy_setopt) &&
                     LOAD(library, easy_perform) && LOAD(library, easy_getinfo) &&
                     LOAD(library, easy_reset) && LOAD(library, easy_cleanup) &&
                     LOAD(library, easy_strerror) && LOAD(library, slist_append) &&
                     LOAD(library, slist_free_all) && LOAD(library, global_init) &&
                     curl.global_init(CURL_GLOBAL_DEFAULT) == 0;
}

static CURL *new_handle(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_curl);
    return curl.is_loaded ? curl.easy_init() : NULL;
}

/* libcurl reads no variable, and knows only the places of the system that it was built for. */
static void trust_system(CURL *handle)
{
    const char *built_in = NULL;
    curl.easy_getinfo(handle, INFO_BUILT_IN_CERTIFICATES, &built_in);
    const char *file = certificates_file(built_in), *folder = certificates_folder();
    /* With no file at all, a missing one must not keep the folder from being tried. */
    if (file != NULL || built_in != NULL) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, file);
        curl.easy_setopt(handle, CURLOPT_PROXY_CAINFO, file);
    }
    if (folder != NULL) {
        curl.easy_setopt(handle, CURLOPT_CAPATH, folder);
        curl.easy_setopt(handle, CURLOPT_PROXY_CAPATH, folder);
    }
}

struct transfer {
    const struct fetch_request *request;
    struct fetch_response *response;
    int socket;
    size_t skipped_bytes;
    size_t checked_size;
    bool is_too_large, is_cut_off;
    char reason[CURL_ERROR_SIZE];
};

static bool passes_check(struct transfer *transfer)
{
    const struct buffer *body = &transfer->response->body;
    if (transfer->request->check_start == NULL || transfer->checked_size >= FILE_CHECK_SIZE ||
        body->size < FILE_FIRST_CHECK_SIZE || body->size < 2 * transfer->checked_size)
        return true;
    transfer->checked_size = body->size;
    return transfer->request->check_start(body->data, body->size, "", NULL);
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    if (transfer->request->wants_status_only) {
        /* Reading a short body to its end keeps the connection usable. */
        transfer->skipped_bytes += size * count;
        if (transfer->skipped_bytes > MOST_SKIPPED_BYTES)
            return 0;
    }
    transfer->is_too_large = transfer->response->body.size + size * count > FETCH_MAX_BYTES;
    if (transfer->is_too_large)
        return 0;
    buffer_put(&transfer->response->body, data, size * count);
    transfer->is_cut_off = !passes_check(transfer);
    return transfer->is_cut_off ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    const struct fetch_request *request = ((struct transfer *)context)->request;
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return !request->keep_going(request->context);
}

static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)purpose;
    ((struct transfer *)context)->socket = socket;
    return CURL_SOCKOPT_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature */
static int on_connected(void *context, char *peer, char *own, int peer_port, int own_port)
{
    const struct transfer *transfer = context;
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    return transfer->request->is_trusted(transfer->socket) ? CURL_PREREQFUNC_OK
                                                           : CURL_PREREQFUNC_ABORT;
}

/* False if this libcurl cannot make sure of where the request goes. */
static bool set_destination(CURL *handle, struct transfer *transfer)
{
    const struct fetch_request *request = transfer->request;
    bool is_insecure = strncasecmp(request->url, INSECURE_SCHEME, strlen(INSECURE_SCHEME)) == 0;
    char *url = is_insecure ? xasprintf("https://%s", request->url + strlen(INSECURE_SCHEME))
                            : xstrdup(request->url);
    curl.easy_setopt(handle, CURLOPT_URL, url);
    free(url);
    curl.easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, (long)!is_insecure);
    curl.easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, is_insecure ? 0L : 2L);
    trust_system(handle);
    if (request->tls.ca != NULL) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, request->tls.ca);
        /* The system's folder of certificates would be trusted as well. */
        curl.easy_setopt(handle, CURLOPT_CAPATH, (char *)NULL);
    }
    curl.easy_setopt(handle, CURLOPT_SSLCERT, request->tls.cert);
    curl.easy_setopt(handle, CURLOPT_SSLKEY, request->tls.key);
    bool is_safe = curl.easy_setopt(handle, OPTION_PROTOCOLS,
                                    (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS)) == CURLE_OK;
    if (request->socket != NULL) {
        curl.easy_setopt(handle, CURLOPT_ABSTRACT_UNIX_SOCKET, request->socket);
        curl.easy_setopt(handle, CURLOPT_PROXY, "");
        curl.easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
        curl.easy_setopt(handle, CURLOPT_SOCKOPTDATA, transfer);
        is_safe &= curl.easy_setopt(handle, CURLOPT_PREREQFUNCTION, on_connected) == CURLE_OK;
        curl.easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    } else {
        curl.easy_setopt(handle, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    }
    if (request->credentials != NULL)
        curl.easy_setopt(handle, CURLOPT_USERPWD, request->credentials);
    return is_safe;
}

static void set_transfer(CURL *handle, struct transfer *transfer)
{
    const struct fetch_request *request = transfer->request;
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* Without it, a request that has timed out still waits for a name server's answer. */
    curl.easy_setopt(handle, OPTION_QUICK_EXIT, 1L);
    /* A long window is silent, and routers forget silent connections. */
    curl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "sonde/" SONDE_VERSION);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->reason);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    if (!request->wants_status_only)
        curl.easy_setopt(handle, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)FETCH_MAX_BYTES);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    if (request->keep_going != NULL) {
        curl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
        curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
        curl.easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    }
    if (request->body != NULL) {
        curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl.easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
    } else {
        curl.easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
        curl.easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    }
}

static bool perform(CURL *handle, struct transfer *transfer, struct error *err)
{
    if (!set_destination(handle, transfer))
        return error_set(err, "this needs libcurl 7.80 or later");
    const char *const *lines = transfer->request->headers;
    struct curl_slist *headers = curl.slist_append(NULL, "Expect:");
    for (; lines != NULL && *lines != NULL; lines++)
        headers = curl.slist_append(headers, *lines);
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    set_transfer(handle, transfer);
    CURLcode outcome = curl.easy_perform(handle);
    long status = 0;
    curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl_off_t retry_after = 0;
    curl.easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    curl.slist_free_all(headers);
    transfer->response->status = (int)status;
    transfer->response->retry_after_s = retry_after > 0 ? retry_after : 0;
    if (transfer->skipped_bytes > 0 || transfer->is_cut_off)
        return true;
    if (transfer->is_too_large || outcome == CURLE_FILESIZE_EXCEEDED)
        return error_set(err, "the answer is larger than the limit of %s",
                         text_bytes(FETCH_MAX_BYTES).text);
    /* The details of a bad URL could quote part of its password. */
    bool has_details = transfer->reason[0] != '\0' && outcome != CURLE_URL_MALFORMAT;
    return outcome == CURLE_OK ||
           error_set(err, "%s", has_details ? transfer->reason : curl.easy_strerror(outcome));
}

bool fetch(const struct fetch_request *request, struct fetch_response *response, struct error *err)
{
    struct fetch_session own = {0};
    struct fetch_session *session = request->session != NULL ? request->session : &own;
    if (session->handle == NULL)
        session->handle = new_handle();
    if (session->handle == NULL)
        return error_set(err, "cannot load libcurl.so.4; install it (Debian: libcurl4)");
    struct transfer transfer = {.request = request, .response = response, .socket = -1};
    bool answered = perform(session->handle, &transfer, err);
    curl.easy_reset(session->handle); /* Its options point into `transfer`. */
    fetch_session_close(&own);
    return answered;
}

void fetch_session_close(struct fetch_session *session)
{
    if (session->handle != NULL)
        curl.easy_cleanup(session->handle);
    session->handle = NULL;
}

void *fetch_lend_handle(void)
{
    CURL *handle = new_handle();
    if (handle != NULL) {
        trust_system(handle);
        curl.easy_setopt(handle, OPTION_PROTOCOLS,
                         (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS | CURLPROTO_FILE));
    }
    return handle;
}

char *fetch_public_url(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : url;
    size_t length = strcspn(authority, "/?#");
    /* A password typed with a bare '/' in it looks like a port that is no number. */
    const char *colon = memrchr(authority, ':', length);
    if (colon != NULL && colon + 1 + strspn(colon + 1, "0123456789") != authority + length)
        length = strlen(authority);
    const char *at = memrchr(authority, '@', length);
    return xasprintf("%.*s%s", (int)(authority - url), url, at ? at + 1 : authority);
}
