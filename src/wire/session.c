#include "wire/session.h"

#include <string.h>

enum { FIELD_COUNT = sizeof(struct wire_session) / sizeof(uint64_t) };

static char *put_hex(char *text, uint64_t value)
{
    int digits = value == 0 ? 1 : (67 - __builtin_clzll(value)) / 4;
    while (digits-- > 0)
        *text++ = "0123456789abcdef"[value >> (4 * digits) & 15];
    return text;
}

/* Returns the text after the number, or NULL if none is there. */
static const char *take_hex(const char *text, uint64_t *value)
{
    int digits = 0;
    for (*value = 0; digits < 16; digits++) {
        char c = text[digits];
        if ((c < '0' || c > '9') && (c < 'a' || c > 'f'))
            break;
        *value = *value << 4 | (uint64_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    }
    return digits > 0 ? text + digits : NULL;
}

void wire_session_format(const struct wire_session *session, char text[WIRE_SESSION_TEXT_SIZE])
{
    uint64_t fields[FIELD_COUNT];
    memcpy(fields, session, sizeof fields);
    text = put_hex(text, WIRE_VERSION);
    for (int i = 0; i < FIELD_COUNT; i++) {
        *text++ = '.';
        text = put_hex(text, fields[i]);
    }
    *text = '\0';
}

bool wire_session_parse(const char *text, struct wire_session *session)
{
    uint64_t version, fields[FIELD_COUNT];
    text = take_hex(text, &version);
    for (int i = 0; i < FIELD_COUNT; i++)
        text = text != NULL && *text == '.' ? take_hex(text + 1, &fields[i]) : NULL;
    if (text == NULL || *text != '\0' || version != WIRE_VERSION)
        return false;
    memcpy(session, fields, sizeof fields);
    return true;
}

socklen_t wire_session_address(const struct wire_session *session, struct sockaddr_un *address)
{
    static const char prefix[] = "\0sonde-agents-";
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, prefix, sizeof prefix - 1);
    char *end = put_hex(address->sun_path + sizeof prefix - 1, session->name);
    return (socklen_t)(end - (char *)address);
}
