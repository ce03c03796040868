/* Signal-safe, but for what the header excepts. */
#include "agent/start/environment.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "agent/core/thread_scratch.h"
#include "agent/os/kernel_memory.h"
#include "agent/os/link_map.h"
#include "agent/os/sandbox.h"
#include "agent/os/text.h"
#include "agent/os/tracer.h"
#include "wire/program.h"

#define AGENT_NAME "libsonde.so"

/* Says, a letter for each of the variables below, what the parent's agent did to it. One
 * more follows if the process has chosen its tracer. */
#define CHANGES_VARIABLE "SONDE_SESSION_CHANGES"
#define CHANGES_PADDING CHANGES_VARIABLE "_END"
enum { UNTOUCHED = '-', ADDED = 'a', PREFIXED = 'p', TRACER_CHOSEN = 't' };
enum { PRELOAD, SESSION, SANITIZER, SANDBOX, VARIABLE_COUNT };
static const char *const names[VARIABLE_COUNT] = {"LD_PRELOAD", WIRE_SESSION_VARIABLE,
                                                  "ASAN_OPTIONS", SANDBOX_VARIABLE};

/* Without it, an AddressSanitizer build refuses to start behind any preloaded library. */
static const char any_link_order[] = "verify_asan_link_order=0";

static char agent_path[PATH_MAX];
static char session_entry[sizeof WIRE_SESSION_VARIABLE + WIRE_SESSION_TEXT_SIZE];
static char *const session_text = session_entry + sizeof WIRE_SESSION_VARIABLE;
static bool follows_programs;

char **environment_arguments(void)
{
    return (char **)libc_first_stack() + 1;
}

char **environment_now(void)
{
    return environ != NULL ? environ : environment_arguments() + *libc_first_stack() + 1;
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
    return contains(environment_find(environment, names[PRELOAD]), AGENT_NAME);
}

const char *environment_agent_path(void)
{
    if (agent_path[0] == '\0') {
        struct line path = line_start(agent_path, sizeof agent_path);
        line_add_absolute(&path, link_map_agent_path());
#ifdef AGENT_HAS_DYNAMIC_STORAGE
        /* Children are given the usual agent, whatever their libc. */
        size_t folder = path.length - strlen(WIRE_LATE_AGENT);
        if (path.length > strlen(WIRE_LATE_AGENT) &&
            strcmp(agent_path + folder, WIRE_LATE_AGENT) == 0) {
            path.length = folder;
            line_add(&path, "/" AGENT_NAME ".0");
        }
#endif
    }
    return agent_path;
}

void environment_follow(const struct wire_session *session)
{
    /* A copy that attaching has put in memory has no such name. */
    bool is_attached = this_thread.interrupted_mask != NULL && contains(agent_path, AGENT_NAME);
    follows_programs = session != NULL &&
                       (is_attached || environment_preloads_agent(environment_now())) &&
                       !contains(environment_agent_path(), ":") && !contains(agent_path, " ");
    if (session != NULL) {
        memcpy(session_entry, WIRE_SESSION_VARIABLE "=", sizeof WIRE_SESSION_VARIABLE);
        wire_session_format(session, session_text);
    }
}

/* The mark is a bit of the session's first digit, which makes a letter of it. Nothing else can be
 * changed safely: the list and its strings are the host's to move and free. */
enum { SANDBOX_MARK = 0x40 };

static char unmarked(char first)
{
    return (char)(first & ~SANDBOX_MARK);
}

bool environment_parse_session(const char *text, struct wire_session *session)
{
    char plain[WIRE_SESSION_TEXT_SIZE];
    struct line line = line_start(plain, sizeof plain);
    line_add(&line, text);
    plain[0] = unmarked(plain[0]);
    return wire_session_parse(plain, session);
}

void environment_mark_sandbox(void)
{
    char *text = (char *)environment_find(environ, names[SESSION]);
    struct wire_session session;
    if (text != NULL && sandbox_text() != NULL && wire_session_parse(text, &session))
        text[0] |= SANDBOX_MARK;
}

bool environment_session(char *const *environment, struct wire_session *session)
{
    const char *text = environment_find(environment, names[SESSION]);
    return environment_parse_session(text != NULL ? text : session_text, session);
}

bool environment_inherits_tracer(void)
{
    const char *changes = environment_find(environment_now(), CHANGES_VARIABLE);
    return changes != NULL && strchr(changes, TRACER_CHOSEN) != NULL;
}

void environment_inherit_sandbox(char *const *environment)
{
    const char *calls = environment_find(environment, names[SANDBOX]);
    const char *text = environment_find(environment, names[SESSION]);
    struct wire_session session;
    if (calls != NULL)
        sandbox_inherit(calls);
    else if (text != NULL && (text[0] & SANDBOX_MARK) && environment_parse_session(text, &session))
        sandbox_expect(NULL);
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
    return text_after(entry, CHANGES_VARIABLE) == NULL;
}

/* musl hands `main` the kernel's own list. Its removed entries, of which the parent has made an
 * even number, become empty entries of the auxiliary vector. */
static void shorten_first_list(char **first, char *const *kept, size_t count)
{
    size_t old_count = count_entries(first);
    if (first != environment_arguments() + *libc_first_stack() + 1 || (old_count - count) % 2 != 0)
        return;
    memcpy(first, kept, count * sizeof *first);
    for (size_t i = count; i <= old_count; i++)
        first[i] = (i - count) % 2 != 0 ? (char *)AT_IGNORE : NULL;
}

void environment_restore(void)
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
    if (libc_is_musl())
        shorten_first_list(environment_now(), copy, (size_t)(end - copy));
    if (lacks_session)
        *end = session_entry;
    environ = copy;
}

static bool starts_with_agent(const char *preload)
{
    const char *rest =
        preload != NULL && agent_path[0] != '\0' ? text_after(preload, agent_path) : NULL;
    return rest != NULL && (*rest == '\0' || *rest == ':' || *rest == ' ');
}

/* What is to be done to an environment. */
struct plan {
    const char *values[VARIABLE_COUNT];
    const char *old[VARIABLE_COUNT];
    char changes[VARIABLE_COUNT + 2];
    bool has_agent;
};

static void plan_change(struct plan *plan, int variable, const char *value)
{
    plan->values[variable] = value;
    plan->changes[variable] = plan->old[variable] != NULL ? PREFIXED : ADDED;
}

static void plan_replacement(struct plan *plan, int variable, const char *value)
{
    plan->old[variable] = NULL;
    plan_change(plan, variable, value);
}

static bool is_to_follow(const struct plan *plan)
{
    const char *preload = plan->old[PRELOAD], *session = plan->old[SESSION];
    if (session == NULL)
        return follows_programs && !plan->has_agent;
    /* Another session's agent, as when `sonde run` is itself recorded, is not ours to move. */
    return follows_programs && preload != NULL && preload[0] != '\0' &&
           unmarked(session[0]) == session_text[0] && strcmp(session + 1, session_text + 1) == 0;
}

static void plan_following(struct plan *plan)
{
    if (plan->old[SESSION] == NULL)
        plan_change(plan, SESSION, session_text);
    if (!starts_with_agent(plan->old[PRELOAD]))
        plan_change(plan, PRELOAD, agent_path);
    if (!contains(plan->old[SANITIZER], any_link_order))
        plan_change(plan, SANITIZER, any_link_order);
    plan->has_agent = true;
}

static void start_plan(struct plan *plan, char *const *environment)
{
    *plan = (struct plan){.has_agent = environment_preloads_agent(environment)};
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        plan->old[i] = environment_find(environment, names[i]);
        plan->changes[i] = UNTOUCHED;
    }
}

enum agent_use environment_agent_use(char *const *environment)
{
    struct plan plan;
    start_plan(&plan, environment);
    bool follows = is_to_follow(&plan);
    if (!follows && !plan.has_agent)
        return AGENT_UNWANTED;
    if (!follows && !contains(plan.old[PRELOAD], agent_path))
        return AGENT_EXPECTED;
    long access = KERNEL(faccessat, AT_FDCWD, agent_path, R_OK);
    if (access == -ENOENT || access == -EACCES || access == -ENOTDIR)
        return AGENT_UNUSABLE;
    return access == 0 || plan.has_agent ? AGENT_EXPECTED : AGENT_UNWANTED;
}

/* Returns whether anything changes. */
static bool make_plan(struct plan *plan, char *const *environment, bool is_same_process)
{
    start_plan(plan, environment);
    if (is_to_follow(plan))
        plan_following(plan);
    if (plan->has_agent && sandbox_text() != NULL)
        plan_replacement(plan, SANDBOX, sandbox_text());
    if (plan->has_agent && is_same_process && tracer_is_chosen())
        plan->changes[VARIABLE_COUNT] = TRACER_CHOSEN;
    return plan->changes[strspn(plan->changes, (char[]){UNTOUCHED, '\0'})] != '\0';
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
    return text_after(entry, CHANGES_VARIABLE) != NULL;
}

/* The bytes that the entries' addresses take in a copy, and that the new text takes after them. */
static size_t list_size(char *const *environment)
{
    return (count_entries(environment) + VARIABLE_COUNT + 3) * sizeof *environment;
}

static size_t text_size(const struct plan *plan)
{
    size_t size = sizeof CHANGES_VARIABLE + sizeof plan->changes + 1;
    for (int i = 0; i < VARIABLE_COUNT; i++)
        if (plan->values[i] != NULL)
            size += strlen(names[i]) + strlen(plan->values[i]) +
                    (plan->old[i] != NULL ? strlen(plan->old[i]) : 0) + 3;
    return size;
}

static char **make_copy(void *room, char *const *environment, const struct plan *plan)
{
    char **end = room;
    struct line text = line_start((char *)room + list_size(environment), text_size(plan));
    for (; environment != NULL && *environment != NULL; environment++)
        if (!is_replaced(*environment, plan->changes))
            *end++ = *environment;
    for (int i = 0; i < VARIABLE_COUNT; i++)
        if (plan->values[i] != NULL)
            *end++ = add_entry(&text, names[i], plan->values[i], plan->old[i]);
    *end++ = add_entry(&text, CHANGES_VARIABLE, plan->changes, NULL);
    bool is_odd = true; /* For shorten_first_list. */
    for (int i = 0; i < VARIABLE_COUNT; i++)
        is_odd ^= plan->changes[i] == ADDED;
    if (is_odd)
        *end++ = CHANGES_PADDING "=";
    *end = NULL;
    return room;
}

/* Appends a list of libraries, less each agent and the separator after it. */
static void add_other_libraries(struct line *text, const char *list)
{
    while (*list != '\0') {
        const char *end = list, *name = list;
        for (; *end != '\0' && *end != ':' && *end != ' '; end++)
            name = *end == '/' ? end + 1 : name;
        end += *end != '\0';
        if (text_after(name, AGENT_NAME) == NULL)
            line_add_part(text, list, (size_t)(end - list));
        list = end;
    }
}

/* An entry as it would be without Sonde, in `text` if it differs; NULL if there would be none. */
static char *bare_entry(char *entry, struct line *text, bool has_session)
{
    const char *libraries = value_of(entry, names[PRELOAD]);
    const char *options = has_session ? value_of(entry, names[SANITIZER]) : NULL;
    const char *rest = options != NULL ? text_after(options, any_link_order) : NULL;
    if (text_after(entry, WIRE_SESSION_VARIABLE) != NULL || (rest != NULL && *rest == '\0'))
        return NULL;
    if (rest != NULL && *rest == ':')
        return add_entry(text, names[SANITIZER], rest + 1, NULL);
    if (!contains(libraries, AGENT_NAME))
        return entry;
    if (strchr(libraries, ':') == NULL && strchr(libraries, ' ') == NULL)
        return NULL;
    char *bare = text->text + text->length;
    line_add_part(text, entry, (size_t)(libraries - entry));
    add_other_libraries(text, libraries);
    line_add_part(text, "", 1);
    return bare;
}

static size_t bare_text_size(char *const *environment)
{
    size_t size = 1;
    for (; environment != NULL && *environment != NULL; environment++)
        if (value_of(*environment, names[PRELOAD]) || value_of(*environment, names[SANITIZER]))
            size += strlen(*environment) + 1;
    return size;
}

static char **make_bare_copy(void *room, char *const *environment)
{
    char **end = room;
    bool has_session = environment_find(environment, names[SESSION]) != NULL;
    struct line text =
        line_start((char *)room + list_size(environment), bare_text_size(environment));
    for (; environment != NULL && *environment != NULL; environment++)
        if ((*end = bare_entry(*environment, &text, has_session)) != NULL)
            end++;
    *end = NULL;
    return room;
}

void environment_drop_agent(void)
{
    void *room = kernel_map(list_size(environ) + bare_text_size(environ));
    if (room != NULL)
        environ = make_bare_copy(room, environ);
}

/* A vfork child would leave a mapping behind in its parent. It has the far half of the signal
 * stack instead, whose thread is asleep meanwhile. */
static void *borrow_room(size_t size)
{
    if (this_thread.scratch == NULL)
        return NULL;
    stack_t stack = scratch_signal_stack();
    return size <= stack.ss_size / 2 ? stack.ss_sp : NULL;
}

static char **copy_into(void *room, char *const *environment, const struct plan *plan)
{
    return plan != NULL ? make_copy(room, environment, plan) : make_bare_copy(room, environment);
}

/* Without a plan, the copy is the bare one. */
static int run_with_copy(char *const *environment, const struct plan *plan, environment_runner *run,
                         void *context)
{
    enum { MAX_ON_STACK = 1024 };
    size_t size =
        list_size(environment) + (plan != NULL ? text_size(plan) : bare_text_size(environment));
    if (size <= MAX_ON_STACK) {
        char *room[size / sizeof(char *) + 1];
        return run(copy_into(room, environment, plan), context);
    }
    /* An agent that never started has no vfork child, and no scratch area to borrow. */
    bool may_map = agent_path[0] == '\0' || !kernel_in_vfork_child();
    void *mapped = may_map ? kernel_map(size) : NULL;
    void *room = mapped != NULL ? mapped : borrow_room(size);
    int result = run(room != NULL ? copy_into(room, environment, plan) : environment, context);
    if (mapped != NULL)
        KERNEL(munmap, mapped, size);
    return result;
}

int environment_run_with_agent(char *const *environment, bool is_same_process,
                               environment_runner *run, void *context)
{
    struct plan plan;
    return make_plan(&plan, environment, is_same_process)
               ? run_with_copy(environment, &plan, run, context)
               : run(environment, context);
}

int environment_run_without_agent(char *const *environment, environment_runner *run, void *context)
{
    return environment_preloads_agent(environment) ? run_with_copy(environment, NULL, run, context)
                                                   : run(environment, context);
}
