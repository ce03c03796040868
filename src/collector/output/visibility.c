#include "collector/output/visibility.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "collector/intake/feed.h"
#include "collector/state.h"
#include "wire/program.h"

#define MASK "***"

enum { MAX_EXECUTABLES = 64 };

/* The loader ignores LD_PRELOAD in a program that gains privileges as it starts. */
static const char *privilege_gained(const char *path)
{
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID) ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_mode & S_IXGRP && status.st_gid != getgid())
        return "is setgid";
    return getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0
               ? "has file capabilities"
               : NULL;
}

/* NULL if `kind` is no reason to go without the agent. */
static char *word_refusal(uint32_t kind, const char *name, const char *version)
{
    switch (kind) {
    case WIRE_GREET_OLD_GLIBC:
        return xasprintf("%s was not recorded: it runs on glibc %s, and the agent needs 2.35 or "
                         "later.",
                         name, version);
    case WIRE_GREET_MUSL:
        return xasprintf("%s was not recorded: it runs on musl, and the agent needs glibc.", name);
    case WIRE_GREET_FOREIGN:
        return xasprintf("%s was not recorded: it is 32-bit or for another processor, so the "
                         "agent cannot be loaded into it.",
                         name);
    case WIRE_GREET_UNREADABLE:
        return xasprintf("%s was not recorded: libsonde.so cannot be read under its root or by "
                         "its user.",
                         name);
    default:
        return NULL;
    }
}

/* A script is of its interpreter's kind. */
static enum wire_program kind_of(const char *path)
{
    char start[WIRE_PROGRAM_START_SIZE];
    enum wire_program kind = WIRE_PROGRAM_SCRIPT;
    for (int depth = 0; kind == WIRE_PROGRAM_SCRIPT && depth <= WIRE_MAX_INTERPRETERS; depth++) {
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0)
            break;
        ssize_t size = pread(fd, start, sizeof start - 1, 0);
        close(fd);
        kind = wire_program_kind(start, size > 0 ? (size_t)size : 0, &path);
    }
    return kind == WIRE_PROGRAM_SCRIPT ? WIRE_PROGRAM_USUAL : kind;
}

bool visibility_refuses_agent(const char *path)
{
    return kind_of(path) != WIRE_PROGRAM_USUAL;
}

void visibility_note_refusal(struct collector *collector, pid_t pid,
                             const struct wire_greeting *greeting)
{
    char *refusal = word_refusal(greeting->kind, basename(greeting->executable), greeting->name);
    if (refusal == NULL)
        return;
    collector_note_unseen(collector, "%s", refusal);
    FEED_EACH (feed, collector)
        feed->is_explained |= feed->process.pid == pid;
    struct first_process *first = &collector->first;
    if (pid == first->pid && !first->has_greeted && !first->is_explained) {
        first->is_explained = true;
        if (first->lacks_summary)
            say("%s", refusal);
    }
    free(refusal);
}

char *visibility_obstacle(struct catalog *catalog, const char *path, const char *name)
{
    enum wire_program kind = kind_of(path);
    if (kind != WIRE_PROGRAM_USUAL)
        return word_refusal(kind == WIRE_PROGRAM_MUSL ? WIRE_GREET_MUSL : WIRE_GREET_FOREIGN, name,
                            "");
    const char *privilege = privilege_gained(path);
    if (privilege != NULL)
        return xasprintf("%s %s, so the loader refuses to preload the agent, and it has no "
                         "samples. Run a plain copy of it.",
                         name, privilege);
    struct symbol_linkage linkage = symbol_object_linkage(
        symbolizer_open(catalog_symbolizer(catalog), &(struct symbol_source){.path = path}));
    if (linkage.is_static)
        return xasprintf("%s is statically linked, so the agent cannot be loaded into it, and it "
                         "has no samples. Link it dynamically (without -static).",
                         name);
    return NULL;
}

bool visibility_explain_exec(struct collector *collector, struct feed *feed)
{
    char path[PATH_MAX];
    if (!proc_read_link(feed->process.pid, "exe", path, sizeof path) ||
        strcmp(path, feed->process.executable) == 0)
        return false;
    char *obstacle = visibility_obstacle(collector->catalog, path, basename(path));
    if (obstacle != NULL)
        collector_note_unseen(collector, "%s", obstacle);
    feed->is_explained |= obstacle != NULL;
    free(obstacle);
    return feed->is_explained;
}

/* Each follows the process's name. */
static const struct {
    enum wire_flag flag;
    const char *text;
} blind_spots[] = {
    {WIRE_LIBC_HIDDEN,
     "has libc before libsonde.so, so its allocations, locks and waits are not "
     "seen. Put -lsonde first among its libraries, or start it with `sonde run`."},
    {WIRE_SIGNAL_REFUSED, "has no CPU samples: the kernel refused the agent a handler for SIGURG, "
                          "as a seccomp filter may."},
    {WIRE_STOPPED_BY_SANDBOX, "entered seccomp's strict mode, and nothing after that was recorded. "
                              "Its live heap is that of that moment, and may have been freed."},
    {WIRE_CALLS_DISPATCHED,
     "has no CPU samples from a thread while that used Syscall User Dispatch "
     "for libc's calls too, since no signal handler could have returned."},
    {WIRE_STORAGE_UNDER_KEY, "has no CPU samples from a thread whose stack is under a protection "
                             "key, since the kernel would kill it at any signal."},
};

void visibility_note_process(struct collector *collector, struct feed *feed)
{
    const struct process *process = &feed->process;
    uint32_t fresh = feed->gauges.flags & ~feed->noted_flags;
    feed->noted_flags |= fresh;
    for (size_t i = 0; i < COUNT_OF(blind_spots); i++)
        if (fresh & blind_spots[i].flag)
            collector_note_unseen(collector, "%s %s",
                                  catalog_text(collector->catalog, process->name),
                                  blind_spots[i].text);

    if (process->executable_module == 0)
        return;
    if (feed->is_first)
        collector->first.executable_module = process->executable_module;
    /* Looking into a file costs more than most short processes do. */
    struct map *executables = &collector->ledger.executables;
    bool is_hidden = feed->gauges.flags & WIRE_MALLOC_HIDDEN;
    bool matters = is_hidden || feed->is_first || feed->cpu_ns > 50 * NS_PER_MS;
    if (matters && !(feed->gauges.flags & WIRE_LIBC_HIDDEN) && executables->count < MAX_EXECUTABLES)
        map_insert(executables, process->executable_module)->value |= is_hidden;
}

void visibility_explain_allocators(struct catalog *catalog, const struct map *executables,
                                   struct warnings *unseen)
{
    MAP_EACH (entry, executables) {
        struct symbol_object *symbols = catalog_module(catalog, entry->key).symbols;
        const char *name = basename(symbol_object_path(symbols));
        const char *allocator = symbol_object_linkage(symbols).allocator;
        if (allocator != NULL)
            warnings_add_once(unseen,
                              "%s has its allocator (%s) linked in statically, so the heap "
                              "profiles miss what that allocates. Link the allocator as a shared "
                              "library, or report its blocks through sonde.h.",
                              name, allocator);
        else if (entry->value)
            warnings_add_once(unseen,
                              "%s finds another malloc before Sonde's, so the heap profiles miss "
                              "what that allocates. Put libsonde.so before the allocator, in "
                              "LD_PRELOAD or among the libraries linked.",
                              name);
    }
}

static bool names_a_secret(const char *name, size_t length)
{
    static const char *const words[] = {"pass", "secret", "token", "auth", "credential", "key"};
    char *copy = xstrndup(name, length);
    bool is_secret = false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        for (const char *at = copy; (at = strcasestr(at, words[i])) != NULL; at++) {
            const char *after = at + strlen(words[i]);
            is_secret |= *after == '\0' || strncasecmp(after, "w", 1) == 0 ||
                         strncasecmp(after, "phrase", 6) == 0 || strcasecmp(after, "s") == 0;
        }
    }
    free(copy);
    return is_secret;
}

/* Masks NAME=SECRET, --name SECRET and scheme://SECRET@host. */
static void put_masked_word(struct buffer *out, const char *word, size_t length, bool *is_secret)
{
    const char *equals = memchr(word, '=', length);
    const char *scheme = memmem(word, length, "://", 3);
    const char *host = scheme ? memrchr(scheme, '@', length - (scheme - word)) : NULL;
    if (*is_secret && *word != '-')
        buffer_puts(out, MASK);
    else if (equals != NULL && names_a_secret(word, equals - word))
        buffer_printf(out, "%.*s=" MASK, (int)(equals - word), word);
    else if (host != NULL)
        buffer_printf(out, "%.*s://" MASK "%.*s", (int)(scheme - word), word,
                      (int)(length - (host - word)), host);
    else
        buffer_put(out, word, length);
    *is_secret = *word == '-' && equals == NULL && names_a_secret(word, length);
}

/* An argument may be a whole command for a shell, so it is taken word by word. */
static void put_masked(struct buffer *out, const char *argument, bool *is_secret)
{
    if (*is_secret) {
        put_masked_word(out, argument, strlen(argument), is_secret);
        return;
    }
    while (*argument != '\0') {
        size_t length = strcspn(argument, " \t\n");
        if (length > 0)
            put_masked_word(out, argument, length, is_secret);
        else
            buffer_putc(out, argument[length++]);
        argument += length;
    }
}

char *visibility_command_line(const struct buffer *arguments)
{
    enum { LONGEST = 2000 };
    struct buffer line = {0};
    struct buffer masked = {0};
    bool is_secret = false;
    for (size_t at = 0; at < arguments->size && line.size < LONGEST;
         at += strlen(arguments->data + at) + 1) {
        masked.size = 0;
        put_masked(&masked, arguments->data + at, &is_secret);
        masked.size = masked.size < LONGEST ? masked.size : LONGEST;
        buffer_puts(&line, at > 0 ? " " : "");
        text_put_shell_word(&line, buffer_text(&masked));
    }
    buffer_free(&masked);
    return buffer_text(&line);
}
