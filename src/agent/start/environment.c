/* Signal-safe, but for what the header excepts. */
#include "agent/start/environment.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/next.h"
#include "agent/os/text.h"

extern void *__libc_stack_end;

/* Says, a letter for each of the variables below, what the parent's agent did to it. */
#define CHANGES_VARIABLE "SONDE_SESSION_CHANGES"
enum { UNTOUCHED = '-', ADDED = 'a', PREFIXED = 'p' };
enum { PRELOAD, SESSION, SANITIZER, VARIABLE_COUNT };
static const char *const names[VARIABLE_COUNT] = {"LD_PRELOAD", WIRE_SESSION_VARIABLE,
                                                  "ASAN_OPTIONS"};

/* Without it, an AddressSanitizer build refuses to start behind any preloaded library. */
static const char any_link_order[] = "verify_asan_link_order=0";

static char agent_path[PATH_MAX];
static char session_entry[sizeof WIRE_SESSION_VARIABLE + WIRE_SESSION_TEXT_SIZE];
static char *const session_text = session_entry + sizeof WIRE_SESSION_VARIABLE;
static bool follows_programs;

char **environment_arguments(void)
{
    return (char **)__libc_stack_end + 1;
}

char **environment_now(void)
{
    return environ != NULL ? environ : environment_arguments() + *(long *)__libc_stack_end + 1;
}

static const char *value_of(const char *entry, const char *name)
{
    const char *rest = text_after(entry, name);
    return rest != NULL && *rest == '=' ? rest + 1 : NULL;
}

const char *environment_find(char *const *environment, const char *name)
{
    const char *value = NULL;
    for (; environment != NULL && *environment != NULL && value == NULL; environment++)
        value = value_of(*environment, name);
    return value;
}

static size_t count_entries(char *const *environment)
{
    size_t count = 0;
    while (environment != NULL && environment[count] != NULL)
        count++;
    return count;
}

static bool contains(const char *text, const char *part)
{
    for (; text != NULL && *text != '\0'; text++)
        if (text_after(text, part) != NULL)
            return true;
    return false;
}

bool environment_preloads_agent(char *const *environment)
{
    return contains(environment_find(environment, names[PRELOAD]), "libsonde.so");
}

const char *environment_agent_path(void)
{
    if (agent_path[0] == '\0') {
        struct line path = line_start(agent_path, sizeof agent_path);
        line_add_absolute(&path, next_own_path());
    }
    return agent_path;
}

void environment_follow(const struct wire_session *session)
{
    follows_programs = session != NULL && environment_preloads_agent(environment_now()) &&
                       !contains(environment_agent_path(), ":") && !contains(agent_path, " ");
    if (session != NULL) {
        memcpy(session_entry, WIRE_SESSION_VARIABLE "=", sizeof WIRE_SESSION_VARIABLE);
        wire_session_format(session, session_text);
    }
}

/* Returns false if the entry goes altogether. */
static bool undo_change(char *entry, const char *changes)
{
    for (int i = 0; i < VARIABLE_COUNT && changes[i] != '\0'; i++) {
        char *value = (char *)value_of(entry, names[i]);
        if (value != NULL && changes[i] == ADDED)
            return false;
        const char *colon = value != NULL && changes[i] == PREFIXED ? strchr(value, ':') : NULL;
        if (colon != NULL)
            memmove(value, colon + 1, strlen(colon + 1) + 1);
    }
    return value_of(entry, CHANGES_VARIABLE) == NULL;
}

void environment_settle(void)
{
    char **environment = environment_now();
    const char *changes = environment_find(environment, CHANGES_VARIABLE);
    bool lacks_session = session_entry[0] != '\0' && !environment_find(environment, names[SESSION]);
    if (changes == NULL && !lacks_session)
        return;

    /* A copy, because runtimes find the auxiliary vector by walking past the first one. */
    char **copy = kernel_map((count_entries(environment) + 2) * sizeof *copy), **end = copy;
    if (copy == NULL)
        return;
    for (; *environment != NULL; environment++)
        if (changes == NULL || undo_change(*environment, changes))
            *end++ = *environment;
    if (lacks_session)
        *end = session_entry;
    environ = copy;
}

static bool starts_with_agent(const char *preload)
{
    const char *rest = preload != NULL ? text_after(preload, agent_path) : NULL;
    return rest != NULL && (*rest == '\0' || *rest == ':' || *rest == ' ');
}

/* Fills in what each variable needs, and returns whether any does. */
static bool plan_changes(char *const *environment, const char *old[VARIABLE_COUNT], char *changes)
{
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        old[i] = environment_find(environment, names[i]);
        changes[i] = old[i] != NULL ? PREFIXED : ADDED;
    }
    bool has_agent = environment_preloads_agent(environment);
    if (old[SESSION] == NULL ? has_agent : old[PRELOAD] == NULL || old[PRELOAD][0] == '\0')
        return false;
    /* Another session's agent, as when `sonde run` is itself recorded, is not ours to move. */
    if (old[SESSION] != NULL && strcmp(old[SESSION], session_text) != 0)
        return false;

    if (old[SESSION] != NULL)
        changes[SESSION] = UNTOUCHED;
    if (starts_with_agent(old[PRELOAD]))
        changes[PRELOAD] = UNTOUCHED;
    if (contains(old[SANITIZER], any_link_order))
        changes[SANITIZER] = UNTOUCHED;
    /* After a chroot, the loader would complain of the missing library on the host's stderr. */
    return (changes[PRELOAD] != UNTOUCHED || changes[SANITIZER] != UNTOUCHED) &&
           KERNEL(faccessat, AT_FDCWD, agent_path, R_OK) == 0;
}

static char *add_entry(struct line *text, const char *name, const char *value, const char *old)
{
    char *entry = text->text + text->length;
    line_add(text, name);
    line_add(text, "=");
    line_add(text, value);
    line_add(text, old != NULL ? ":" : "");
    line_add(text, old != NULL ? old : "");
    line_add_part(text, "", 1);
    return entry;
}

static bool is_replaced(const char *entry, const char *changes)
{
    for (int i = 0; i < VARIABLE_COUNT; i++)
        if (changes[i] != UNTOUCHED && value_of(entry, names[i]) != NULL)
            return true;
    return value_of(entry, CHANGES_VARIABLE) != NULL;
}

int environment_run_with_agent(char *const *environment, int (*run)(char *const *, const void *),
                               const void *context)
{
    enum { MAX_ENTRIES = 4096, MAX_TEXT = 16384 }; /* They go on the host's stack. */
    const char *old[VARIABLE_COUNT];
    char changes[VARIABLE_COUNT + 1] = {0};
    if (!follows_programs || !plan_changes(environment, old, changes))
        return run(environment, context);

    const char *values[VARIABLE_COUNT] = {agent_path, session_text, any_link_order};
    size_t count = count_entries(environment), size = sizeof CHANGES_VARIABLE + sizeof changes + 1;
    for (int i = 0; i < VARIABLE_COUNT; i++)
        size += strlen(names[i]) + strlen(values[i]) + (old[i] != NULL ? strlen(old[i]) : 0) + 3;
    if (count > MAX_ENTRIES || size > MAX_TEXT)
        return run(environment, context);

    char *copy[count + VARIABLE_COUNT + 2], **end = copy, buffer[size];
    struct line text = line_start(buffer, size);
    for (size_t i = 0; i < count; i++)
        if (!is_replaced(environment[i], changes))
            *end++ = environment[i];
    for (int i = 0; i < VARIABLE_COUNT; i++)
        if (changes[i] != UNTOUCHED)
            *end++ = add_entry(&text, names[i], values[i], old[i]);
    *end++ = add_entry(&text, CHANGES_VARIABLE, changes, NULL);
    *end = NULL;
    return run(copy, context);
}
