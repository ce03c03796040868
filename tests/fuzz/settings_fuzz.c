/* The settings, as text and as variables, and the masking of command lines. */
#include "fuzz/fuzz.h"

#include <string.h>

#include "collector/output/command_line.h"
#include "settings/settings.h"

static void check(const struct settings *settings)
{
    struct wire_session session = {0};
    struct wire_session parsed;
    char text[WIRE_SESSION_TEXT_SIZE];
    settings_check(settings, NULL);
    settings_apply(settings, &session);
    wire_session_format(&session, text);
    if (settings->rates.cpu_hz < 0 || settings->rates.heap_rate < 0 ||
        settings->rates.mutex_fraction < 0 || settings->rates.block_rate_ns < 0 ||
        settings->every_ns < 0 || settings->memory_limit <= 0 ||
        !wire_session_parse(text, &parsed) || memcmp(&parsed, &session, sizeof session) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = {0};
    struct settings settings;
    struct error err;
    buffer_put(&text, data, size);
    buffer_putc(&text, '\0');
    settings_init(&settings);
    settings_read_text(&settings, text.data, &err);
    check(&settings);
    settings_read_environment(&settings, (char *[]){text.data, NULL}, NULL, &err);
    check(&settings);
    free(command_line_masked(&text));
    settings_free(&settings);
    buffer_free(&text);
    return 0;
}
