/* json.h: writes JSON, placing the commas. Not signal-safe.
 *
 * Start with `struct json json = {.out = &buffer}`. In every call `key` names the member
 * inside an object, and is NULL elsewhere.
 */
#ifndef SONDE_BASE_JSON_H
#define SONDE_BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

struct json {
    struct buffer *out;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Always valid UTF-8, and safe in a terminal or a <script> element. NULL writes null. */
void json_string(struct json *json, const char *key, const char *value);
void json_int(struct json *json, const char *key, int64_t value);
void json_bool(struct json *json, const char *key, bool value);

#endif
