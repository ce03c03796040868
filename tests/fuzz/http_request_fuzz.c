/* What a client controls beyond libmicrohttpd's own parsing: the target, the Host and
 * Authorization headers, and the body of a symbol request. */
#include "fuzz/fuzz.h"

#include <string.h>

#include "http/access.h"
#include "service/routes/addresses.h"

static void check_target(const char *text)
{
    struct http_request request;
    struct http_response response = {0};
    int64_t seconds = 1;
    http_request_init(&request, "GET", text);
    http_integer(&request, "seconds", 1, 60, &seconds, &response);
    if (seconds < 1 || seconds > 60)
        abort();
    http_response_free(&response);
    http_request_free(&request);
}

static void check_round_trip(const char *text)
{
    struct buffer target = {0};
    struct http_request request;
    buffer_puts(&target, "/?x=");
    http_put_encoded(&target, text);
    http_request_init(&request, "GET", buffer_text(&target));
    if (strcmp(http_parameter(&request, "x"), text) != 0)
        abort();
    http_request_free(&request);
    buffer_free(&target);
}

static void check_access(const char *text)
{
    char token[] = "a token";
    char host[] = "localhost";
    struct http_listener listener = {.reach = HTTP_REACH_LOOPBACK, .host = host};
    struct http_credentials credentials = {text, text, text, text, text, text};
    struct http_response response = {0};
    http_admits_request(&listener, &credentials, &response);
    listener.token = token;
    if (http_admits_request(&listener, &credentials, &response) && strstr(text, token) == NULL)
        abort();
    http_response_free(&response);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup(size > 0 ? (const char *)data : "", size);
    check_target(text);
    check_round_trip(text);
    check_access(text);
    free(text);

    struct address_list list = {0};
    address_list_read(&list, (const char *)data, size);
    address_list_free(&list);
    return 0;
}
