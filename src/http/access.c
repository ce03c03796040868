#include "http/access.h"

#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

#include "http/secret.h"

#define BEARER "Bearer "

bool http_admits_peer(const struct http_listener *listener, int fd)
{
    if (listener->reach != HTTP_REACH_OWNER)
        return true;
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static bool has_token(const char *token, const struct http_credentials *credentials)
{
    const char *header = credentials->authorization;
    if (header != NULL && strncasecmp(header, BEARER, strlen(BEARER)) == 0) {
        header += strlen(BEARER);
        return secret_matches(token, header + strspn(header, " "));
    }
    /* http://TOKEN@host/ sends it as the user's name. */
    bool has_password = credentials->password != NULL && *credentials->password != '\0';
    return secret_matches(token, has_password ? credentials->password : credentials->user);
}

static bool is_own_name(const struct http_listener *listener, const char *name)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (inet_pton(AF_INET, name, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, name, &ipv6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&ipv6);
    return strcasecmp(name, "localhost") == 0 || strcasecmp(name, listener->host) == 0;
}

/* Any port will do: tunnels and port forwards change it. */
static bool is_own_host(const struct http_listener *listener, const char *host)
{
    bool is_bracketed = *host == '[';
    host += is_bracketed;
    size_t length = strcspn(host, is_bracketed ? "]" : ":");
    const char *port = host + length + (host[length] == ']');
    port += *port == ':';
    char *name = xstrndup(host, length);
    /* Clients write "http://:6060/" with an empty name. */
    bool is_own = length == 0 || is_own_name(listener, name);
    free(name);
    return is_own && port[strspn(port, "0123456789")] == '\0';
}

/* Another site's page cannot read the answer, but it could keep costly windows open. */
static bool is_from_foreign_page(const struct http_credentials *credentials)
{
    return credentials->site != NULL && strcmp(credentials->site, "cross-site") == 0 &&
           (credentials->mode == NULL || strcmp(credentials->mode, "navigate") != 0);
}

bool http_admits_request(const struct http_listener *listener,
                         const struct http_credentials *credentials, struct http_response *response)
{
    if (is_from_foreign_page(credentials))
        return http_fail(response, HTTP_FORBIDDEN, "other sites may only link to this server");
    if (listener->token != NULL) {
        if (has_token(listener->token, credentials))
            return true;
        http_fail(response, HTTP_UNAUTHORIZED,
                  "this server needs its http-token, as a Bearer token or as a Basic password");
        http_add_header(response, "WWW-Authenticate", "Basic realm=\"sonde\", charset=\"UTF-8\"");
        return false;
    }
    /* A web page can point its own name at loopback, but cannot hide that name. */
    if (listener->reach == HTTP_REACH_LOOPBACK && credentials->host != NULL &&
        !is_own_host(listener, credentials->host))
        return http_fail(response, HTTP_FORBIDDEN,
                         "the Host header does not name this machine; use localhost, or set "
                         "http-token to allow other names");
    return true;
}
