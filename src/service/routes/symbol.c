/* Names for addresses, in both protocols. */
#include "service/routes/route.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/wording.h"
#include "service/routes/addresses.h"

/* Clients only look for a number above 0. */
#define HAS_SYMBOLS "num_symbols: 1\n"

typedef void line_writer(struct buffer *out, uint64_t address, int digits, const char *name);

static void put_go_line(struct buffer *out, uint64_t address, __attribute__((unused)) int digits,
                        const char *name)
{
    buffer_printf(out, "0x%" PRIx64 " ", address);
    text_put_printable(out, name);
    buffer_putc(out, '\n');
}

static void put_legacy_line(struct buffer *out, uint64_t address, int digits, const char *name)
{
    struct buffer printable = {0};
    text_put_printable(&printable, name);
    buffer_printf(out, "0x%0*" PRIx64 "\t", digits, address);
    /* The Perl client splits a name at "--", which would make two frames of operator--. */
    for (const char *at = buffer_text(&printable); *at != '\0'; at++) {
        buffer_putc(out, *at);
        if (at[0] == '-' && at[1] == '-')
            buffer_putc(out, ' ');
    }
    buffer_putc(out, '\n');
    buffer_free(&printable);
}

static bool is_post(const struct route_call *call)
{
    return strcmp(call->request->method, "POST") == 0;
}

static void put_names(const struct route_call *call, line_writer *put_line)
{
    const struct http_request *request = call->request;
    if (!http_take_turn(request, call->response))
        return;
    struct address_list list = {0};
    if (is_post(call))
        address_list_read(&list, request->body.data, request->body.size);
    else
        address_list_read(&list, request->query, strlen(request->query));

    size_t count = list.addresses.count;
    size_t unknown_count = 0;
    const char **names = xcalloc(count + 1, sizeof *names);
    query_name_addresses(call->collector->sources, call->pid, list.addresses.items, count, names);
    size_t limit = call->collector->store->table_limit;
    for (size_t i = 0; i < count && call->response->body.size <= limit; i++) {
        if (names[i] != NULL)
            put_line(&call->response->body, list.addresses.items[i], list.digits.items[i],
                     names[i]);
        unknown_count += names[i] == NULL;
    }
    if (call->response->body.size > limit)
        capture_refuse_size(call, "ask for fewer addresses at a time");
    else
        wording_log(call->collector->store, "symbol request: %zu answered, %zu unknown, %zu bad",
                    count - unknown_count, unknown_count, list.bad_count);
    free(names);
    address_list_free(&list);
    http_end_turn(request);
}

void answer_symbol(const struct route_call *call)
{
    if (!capture_check_pid(call))
        return;
    buffer_puts(&call->response->body, HAS_SYMBOLS);
    put_names(call, put_go_line);
}

void answer_legacy_symbol(const struct route_call *call)
{
    if (!capture_check_pid(call))
        return;
    if (is_post(call))
        put_names(call, put_legacy_line);
    else
        buffer_puts(&call->response->body, HAS_SYMBOLS);
}
