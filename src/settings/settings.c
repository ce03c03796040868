#include "settings/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "profile/pattern.h"

#define PREFIX "SONDE_"
#define MIB (INT64_C(1) << 20)

enum { SMALLEST_HISTORY = 16 << 10 };

static bool parse_bytes(const char *value, int64_t *bytes, struct error *err)
{
    static const char units[] = "KMGT";
    char *end;
    double number = strtod(value, &end);
    const char *unit = *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const char *rest = unit ? end + 1 + (end[1] == 'i') : end;
    number = ldexp(number, unit ? 10 * (int)(unit - units + 1) : 0);
    bool is_decimal = isdigit((unsigned char)*value) && strpbrk(value, "xX") == NULL;
    if (!is_decimal || (*rest != '\0' && strcasecmp(rest, "B") != 0) ||
        (number > 0 && number < 1) || number > 0x1p46)
        return error_set(err, "'%s' is not a size such as 4096, 512K or 1G", value);
    *bytes = (int64_t)number;
    return true;
}

static bool parse_count(const char *value, int64_t most, int64_t *count, struct error *err)
{
    char *end;
    int64_t number = strtoll(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end != '\0' || number > most)
        return error_set(err, "'%s' is not a whole number from 0 to %" PRId64, value, most);
    *count = number;
    return true;
}

static const char *off_as_zero(const char *value)
{
    return strcasecmp(value, "off") == 0 ? "0" : value;
}

static int64_t *field_of(void *settings, const struct option_spec *spec)
{
    return (int64_t *)((char *)settings + spec->offset);
}

static enum rate rate_of(struct settings *settings, const struct option_spec *spec)
{
    return (enum rate)(field_of(settings, spec) - settings->rates.all);
}

static bool choose(struct settings *settings, const struct option_spec *spec)
{
    settings->chosen |= RATE_BIT(rate_of(settings, spec));
    return true;
}

/* The setters share one signature, whether or not they need all of it. */
#define SETTER(name)                                                                               \
    static bool name(void *target, const struct option_spec *spec, const char *value,              \
                     struct error *err)

SETTER(set_rate_N)
{
    int64_t most = rate_spec(rate_of(target, spec)).most;
    return parse_count(off_as_zero(value), most, field_of(target, spec), err) &&
           choose(target, spec);
}

SETTER(set_rate_SIZE)
{
    return parse_bytes(off_as_zero(value), field_of(target, spec), err) && choose(target, spec);
}

/* A bare number is nanoseconds, as in Go, where 1 means every wait. */
SETTER(set_rate_TIME)
{
    int64_t *rate = field_of(target, spec);
    bool has_unit = strpbrk(value, "smh") != NULL;
    if (has_unit ? !option_parse_duration(value, rate, NULL)
                 : !parse_count(off_as_zero(value), INT64_MAX - 1, rate, NULL))
        return error_set(err, "'%s' is not a time such as 1ms or 50us", value);
    return choose(target, spec);
}

SETTER(set_keep)
{
    return parse_count(off_as_zero(value), INT32_MAX, field_of(target, spec), err);
}

SETTER(set_stretch)
{
    return option_parse_duration(off_as_zero(value), field_of(target, spec), err);
}

SETTER(set_interval)
{
    int64_t interval = 0;
    if (!option_parse_duration(off_as_zero(value), &interval, err))
        return false;
    if (interval != 0 && interval < NS_PER_S)
        return error_set(err, "'%s' is shorter than a second", value);
    *field_of(target, spec) = interval;
    return true;
}

SETTER(set_history)
{
    int64_t bytes = 0;
    if (!parse_bytes(off_as_zero(value), &bytes, err))
        return false;
    if (bytes != 0 && bytes < SMALLEST_HISTORY)
        return error_set(err, "'%s' is less than the 16K that a history needs; 0 is off", value);
    *field_of(target, spec) = bytes;
    return true;
}

SETTER(set_memory_limit)
{
    int64_t bytes = 0;
    if (!parse_bytes(value, &bytes, err))
        return false;
    if (bytes < 16 * MIB)
        return error_set(err, "'%s' is less than the 16M that the collector needs", value);
    *field_of(target, spec) = bytes;
    return true;
}

SETTER(set_runtimes)
{
    bool is_off = strcmp(off_as_zero(value), "0") == 0;
    if (!is_off && strcasecmp(value, "on") != 0 && strcmp(value, "1") != 0)
        return error_set(err, "'%s' is neither on nor off", value);
    *((bool *)target + spec->offset) = is_off;
    return true;
}

/* NAME, or NAME/N for a sample every N. */
SETTER(set_event)
{
    struct event_spec *event = (struct event_spec *)field_of(target, spec);
    size_t length = strcspn(value, "/");
    const struct event_spec *known = event_specs();
    while (known->name != NULL && (strncmp(known->name, value, length) != 0 || known->name[length]))
        known++;
    *event = *known;
    if (known->name != NULL)
        return value[length] == '\0' ||
               (parse_count(value + length + 1, INT32_MAX, &event->period, NULL) &&
                event->period > 0) ||
               error_set(err,
                         "in '%s', what follows the / must be how many events make a sample, "
                         "from 1 to %d",
                         value, INT32_MAX);
    if (strcmp(off_as_zero(value), "0") == 0)
        return true;
    struct buffer names = {0};
    for (known = event_specs(); known->name != NULL; known++)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", known->name);
    error_set(err, "there is no event '%.60s'; choose from %s", value, buffer_text(&names));
    buffer_free(&names);
    return false;
}

#define SETTING(name, kind, field, value_name, ...)                                                \
    OPTION(name, kind, struct settings, field, value_name, __VA_ARGS__)

#define RATE_SETTING(unused, id, field, setting, value, waits, sort, most, help)                   \
    SETTING(setting, CALL, rates.field, #sort, help, .set = set_rate_##sort),

static const struct option_spec specs[] = {
    SETTING("output", TEXT, output, "FOLDER",
            "Write the profiles here; %p is the pid, %t the time; 'none' writes nothing",
            .alias = "o"),
    SETTING("force", FLAG, force, NULL, "Replace an earlier recording in that folder"),
    SETTING("every", CALL, every_ns, "TIME", "Also write a dated snapshot this often",
            .set = set_interval),
    SETTING("keep", CALL, keep, "N", "Keep only the latest N snapshots", .set = set_keep),
    SETTING("history", CALL, history, "SIZE",
            "The most that history.sonde may take; 0 is off (default 64M)", .set = set_history),
    SETTING("http", TEXT, http, "ADDRESS", "Serve profiles at HOST:PORT, :PORT or unix:PATH"),
    SETTING("http-token", TEXT, http_token, "TOKEN",
            "Required beyond loopback, unless 'none'; @FILE reads it from a file"),
    EACH_RATE(RATE_SETTING, ) /* and: */
    SETTING("drop-frames", TEXT, drop_frames, "PATTERN",
            "Charge the program's own allocator and lock wrappers to their callers"),
    SETTING("wall", FLAG, wall, NULL, "Record where elapsed time goes, running or not"),
    SETTING("leaks", FLAG, leaks, NULL,
            "Check for leaks at the end, and allow it over HTTP; a check pauses the program"),
    SETTING("event", CALL, event, "NAME",
            "Also sample a perf event, such as page-faults; NAME/N takes one in N",
            .set = set_event),
    SETTING("runtimes", CALL, skips_runtimes, "on|off",
            "Name the frames of Python and of generated code (default on)", .set = set_runtimes),
    SETTING("trace", FLAG, trace, NULL, "Trace the whole run to trace.sonde"),
    SETTING("flight", CALL, flight_ns, "TIME", "Keep only the last stretch of trace, such as 10s",
            .set = set_stretch),
    SETTING("push", TEXT, push, "URL", "Send the profiles to this Pyroscope server"),
    SETTING("push-auth", TEXT, push_auth, "USER:PASSWORD",
            "Its Basic credentials; @FILE reads them from a file"),
    SETTING("push-tenant", TEXT, push_tenant, "NAME", "Its tenant"),
    SETTING("push-ca", TEXT, push_ca, "FILE", "Certificates to trust there"),
    SETTING("push-every", CALL, push_every_ns, "TIME", "How often to send (default 15s)",
            .set = set_interval),
    SETTING("service", TEXT, service, "NAME", "The service's name there"),
    SETTING("label", LIST, labels, "KEY=VALUE", "A label for what is sent; may be repeated"),
    SETTING("memory-limit", CALL, memory_limit, "SIZE",
            "Fold rare stacks and drop symbol tables to stay below this (default 1G)",
            .set = set_memory_limit),
    SETTING("quiet", FLAG, quiet, NULL, "Print no summary", .alias = "q"),
    SETTING("verbose", FLAG, verbose, NULL, "Log what the collector does", .alias = "v"),
    {0},
};

const struct option_group settings_options = {"Settings", specs};

void settings_init(struct settings *settings)
{
    *settings = (struct settings){
        .history = 64 * MIB, .push_every_ns = 15 * NS_PER_S, .memory_limit = 1024 * MIB};
    for (int rate = 0; rate < RATE_COUNT; rate++)
        settings->rates.all[rate] = rate_spec(rate).default_value;
}

void settings_free(struct settings *settings)
{
    VEC_FREE(&settings->labels);
    arena_free(&settings->storage);
}

static char *keep_text(struct settings *settings, const char *text, size_t length)
{
    return arena_copy(&settings->storage, text, length);
}

static void list_names(text_list *names)
{
    OPTION_EACH (spec, &settings_options)
        VEC_PUSH(names, spec->name);
}

/* The setting's name in "SONDE_NAME=…", which the caller frees; NULL for other variables. */
static char *setting_name(const char *variable)
{
    static const char *const others[] = {WIRE_SESSION_VARIABLE "=", WIRE_START_VARIABLE "=",
                                         "SONDE_SYMBOL_PATH="};
    if (strncmp(variable, PREFIX, strlen(PREFIX)) != 0 || strchr(variable, '=') == NULL)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strncmp(variable, others[i], strlen(others[i])) == 0)
            return NULL;
    variable += strlen(PREFIX);
    char *name = xstrndup(variable, strcspn(variable, "="));
    for (char *letter = name; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return name;
}

static bool judge_unknown_variable(const char *variable, const char *name,
                                   struct warnings *warnings, struct error *err)
{
    int length = (int)strcspn(variable, "=");
    text_list names = {0};
    struct buffer meant = {0};
    list_names(&names);
    bool is_misspelt = option_put_suggestions(&meant, name, &names, PREFIX);
    for (char *letter = buffer_text(&meant); *letter != '\0'; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    if (is_misspelt)
        error_set(err, "unknown setting %.*s; did you mean %s?", length, variable, meant.data);
    else
        warnings_add(warnings, "%.*s is not a setting, and is ignored", length, variable);
    buffer_free(&meant);
    VEC_FREE(&names);
    return !is_misspelt;
}

/* A variable cannot be repeated, so it holds a list with commas. */
static bool set_from_variable(struct settings *settings, const struct option_spec *spec,
                              const char *variable, struct error *err)
{
    const char *typed = strchr(variable, '=') + 1;
    char *rest = keep_text(settings, typed, strlen(typed));
    while (rest != NULL && *rest != '\0') {
        if (!option_set(spec, settings, strsep(&rest, spec->kind == OPTION_LIST ? "," : ""), err))
            return error_prefix(err, "%.*s", (int)(typed - 1 - variable), variable);
    }
    return true;
}

bool settings_read_environment(struct settings *settings, char *const *environment,
                               struct warnings *warnings, struct error *err)
{
    bool is_good = true;
    for (char *const *variable = environment; is_good && *variable != NULL; variable++) {
        char *name = setting_name(*variable);
        if (name == NULL)
            continue;
        const struct option_spec *spec = option_find(&settings_options, name);
        is_good = spec ? set_from_variable(settings, spec, *variable, err)
                       : judge_unknown_variable(*variable, name, warnings, err);
        free(name);
    }
    return is_good;
}

/* Moves the word at `*text` to `word`, without its quotes. False if one is left open. */
static bool take_word(const char **text, struct buffer *word)
{
    char quote = '\0';
    for (; **text != '\0' && (quote != '\0' || !isspace((unsigned char)**text)); ++*text) {
        if (**text == quote)
            quote = '\0';
        else if (quote == '\0' && (**text == '"' || **text == '\''))
            quote = **text;
        else
            buffer_putc(word, **text);
    }
    return quote == '\0';
}

static bool set_by_name(struct settings *settings, const char *name, const char *value,
                        struct error *err)
{
    const struct option_spec *spec = option_find(&settings_options, name);
    if (spec != NULL)
        return option_set(spec, settings, value, err);
    text_list names = {0};
    list_names(&names);
    option_fail_unknown(err, "setting", name, &names, "");
    VEC_FREE(&names);
    return false;
}

bool settings_read_text(struct settings *settings, const char *text, struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    struct buffer word = {0};
    bool is_good = true;
    while (is_good && *(text += strspn(text, " \t\r\n\v\f")) != '\0') {
        word.size = 0;
        bool is_closed = take_word(&text, &word);
        char *value = keep_text(settings, buffer_text(&word), word.size);
        const char *name = strsep(&value, "=");
        is_good = is_closed ? set_by_name(settings, name, value, err)
                            : error_set(err, "setting %s: a quote is not closed", name);
    }
    buffer_free(&word);
    return is_good;
}

bool settings_check(const struct settings *settings, struct error *err)
{
    if (settings->keep > 0 && settings->every_ns == 0)
        return error_set(err, "keep counts snapshots, so it needs every, such as every=10m");
    VEC_EACH (label, &settings->labels)
        if (**label == '=' || strchr(*label, '=') == NULL)
            return error_set(err, "label '%s' is not KEY=VALUE", *label);
    if (settings->drop_frames == NULL)
        return true;
    struct pattern *pattern = pattern_compile_whole(settings->drop_frames, err);
    pattern_destroy(pattern);
    return pattern != NULL || error_prefix(err, "drop-frames");
}

bool settings_name_a_folder(const struct settings *settings)
{
    return settings->output != NULL && strcmp(settings->output, "none") != 0;
}

/* Whether anything is served, pushed or written. */
static bool settings_have_reader(const struct settings *settings)
{
    return settings_name_a_folder(settings) || settings->http != NULL || settings->push != NULL;
}

void settings_apply(const struct settings *settings, struct wire_session *session)
{
    for (int rate = 0; rate < RATE_COUNT; rate++)
        if (settings->chosen & RATE_BIT(rate) ||
            !(rate_spec(rate).waits_for_reader || session->chosen & RATE_BIT(rate)))
            session->rates.all[rate] = settings->rates.all[rate];
    session->chosen |= settings->chosen;
    session->skips_runtimes |= settings->skips_runtimes;
    session->checks_leaks |= settings->leaks;
    if (settings_have_reader(settings))
        settings_apply_reader(session);
}

void settings_apply_reader(struct wire_session *session)
{
    for (int rate = 0; rate < RATE_COUNT; rate++)
        if (rate_spec(rate).waits_for_reader && !(session->chosen & RATE_BIT(rate)))
            session->rates.all[rate] = rate_spec(rate).default_value;
}

void settings_clear_environment(void)
{
    char **kept = environ;
    for (char **variable = environ; *variable != NULL; variable++) {
        char *name = setting_name(*variable);
        if (name == NULL || option_find(&settings_options, name) == NULL)
            *kept++ = *variable;
        free(name);
    }
    *kept = NULL;
}

static bool points_into(const char *text, char *const *arguments)
{
    for (; *arguments != NULL; arguments++)
        if ((uintptr_t)text - (uintptr_t)*arguments < strlen(*arguments))
            return true;
    return false;
}

void settings_hide_credentials(struct settings *settings, char **arguments)
{
    const char **secrets[] = {&settings->http_token, &settings->push_auth, &settings->push};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        char *typed = (char *)*secrets[i];
        if (typed == NULL || !points_into(typed, arguments))
            continue;
        *secrets[i] = keep_text(settings, typed, strlen(typed));
        if (secrets[i] != &settings->push || strchr(typed, '@') != NULL)
            memset(typed, '*', strlen(typed));
    }
}
