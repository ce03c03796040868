/* Mounts Sonde's routes behind a program's own port and login.
 *
 *   cc own_server.c $(pkg-config --cflags --libs sonde) -pthread -o own_server
 *   ADMIN_TOKEN=secret ./own_server 8080
 *   curl -H 'Authorization: Bearer secret' localhost:8080/debug/pprof/heap -o heap.pb.gz
 *
 * The HTTP here is the least that works. In a real server, only serve_profile carries over.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sonde.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BODY = 1 << 20 };

struct request {
    char method[16], path[2048];
    const char *query;
    bool is_admin, is_for_sonde;
    size_t body_size;
    char *body;
};

static char *admin_header;

static void reply(int client, int status, const char *text)
{
    dprintf(client, "HTTP/1.0 %d -\r\nContent-Type: text/plain\r\n\r\n%s\n", status, text);
}

static void serve_profile(int client, const struct request *request)
{
    struct sonde_response *response;
    if (sonde_http_handle(request->method, request->path, request->query, request->body,
                          request->body_size, &response) != 0) {
        reply(client, 503, sonde_last_error());
        return;
    }
    dprintf(client, "HTTP/1.0 %d -\r\n", response->status);
    for (size_t i = 0; i < response->header_count; i++)
        dprintf(client, "%s: %s\r\n", response->headers[i].name, response->headers[i].value);
    dprintf(client, "Content-Length: %zu\r\n\r\n", response->body_size);
    for (size_t sent = 0; sent < response->body_size && strcmp(request->method, "HEAD") != 0;) {
        ssize_t count = write(client, response->body + sent, response->body_size - sent);
        sent = count > 0 ? sent + (size_t)count : response->body_size;
    }
    sonde_http_free(response);
}

/* A server with a route table would register each path once, at start-up. */
static void match_route(const char *route, void *context)
{
    struct request *request = context;
    size_t length = strlen(route);
    if (strncmp(request->path, route, length + (route[length - 1] != '/')) == 0)
        request->is_for_sonde = true;
}

static bool read_request(FILE *stream, struct request *request)
{
    char line[4096];
    if (!fgets(line, sizeof line, stream) ||
        sscanf(line, "%15s %2047s", request->method, request->path) != 2)
        return false;
    char *mark = strchr(request->path, '?');
    if (mark != NULL) {
        *mark = '\0';
        request->query = mark + 1;
    }
    while (fgets(line, sizeof line, stream) && strcmp(line, "\r\n") != 0) {
        request->is_admin |= strcmp(line, admin_header) == 0;
        if (strncasecmp(line, "Content-Length:", 15) == 0)
            request->body_size = strtoul(line + 15, NULL, 10);
    }
    request->body = request->body_size <= MAX_BODY ? malloc(request->body_size + 1) : NULL;
    return request->body != NULL &&
           fread(request->body, 1, request->body_size, stream) == request->body_size;
}

/* One thread a connection: a request with `seconds` blocks for that long. */
static void *serve(void *stream)
{
    int client = fileno(stream);
    struct request request = {0};
    if (!read_request(stream, &request))
        reply(client, 400, "bad request");
    else if (sonde_http_routes(match_route, &request) < 0 || !request.is_for_sonde)
        reply(client, 200, "hello from the program's own page");
    else if (!request.is_admin)
        reply(client, 401, "profiles are for administrators");
    else
        serve_profile(client, &request);
    free(request.body);
    fclose(stream);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *token = getenv("ADMIN_TOKEN");
    if (argc != 2 || token == NULL ||
        asprintf(&admin_header, "Authorization: Bearer %s\r\n", token) < 0) {
        fputs("usage: ADMIN_TOKEN=SECRET own_server PORT\n", stderr);
        return 2;
    }
    if (sonde_start(NULL) != 0)
        fprintf(stderr, "serving without profiles: %s\n", sonde_last_error());

    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)atoi(argv[1])),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 16) != 0) {
        perror("cannot listen");
        return 1;
    }
    for (;;) {
        pthread_t thread;
        FILE *stream = fdopen(accept(listener, NULL, NULL), "r");
        if (stream != NULL && pthread_create(&thread, NULL, serve, stream) == 0)
            pthread_detach(thread);
        else if (stream != NULL)
            fclose(stream);
    }
}
