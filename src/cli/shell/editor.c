#include "cli/shell/editor.h"

#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define HISTORY_LINES 1000
#define LISTED_NAMES 40

struct editor {
    struct vocabulary vocabulary;
    EditLine *terminal; /* NULL without one. */
    History *history;
    char *history_path; /* Or NULL. */
    char *line;
    size_t line_capacity;
};

static char *prompt(__attribute__((unused)) EditLine *terminal)
{
    return "(sonde) ";
}

static void list_names(const struct intern *found)
{
    putchar('\n');
    for (size_t i = 0; i < intern_count(found) && i < LISTED_NAMES; i++)
        puts(intern_data(found, i));
    if (intern_count(found) > LISTED_NAMES)
        printf("and %zu more\n", intern_count(found) - LISTED_NAMES);
}

static unsigned char complete(EditLine *terminal, __attribute__((unused)) int key)
{
    struct editor *editor;
    el_get(terminal, EL_CLIENTDATA, &editor);
    const LineInfo *info = el_line(terminal);
    char *line = xstrndup(info->buffer, info->cursor - info->buffer);
    struct completion completion;
    completion_find(&completion, &editor->vocabulary, line);
    const char *word = line + completion.start;
    size_t count = intern_count(&completion.found);
    char *shared = xstrndup(count > 0 ? intern_data(&completion.found, 0) : "", completion.shared);
    unsigned char outcome = CC_REFRESH_BEEP;
    if (strstr(shared, word) != NULL && strcmp(shared, word) != 0) {
        el_deletestr(terminal, (int)mbstowcs(NULL, word, 0));
        el_insertstr(terminal, shared);
        outcome = CC_REFRESH;
    } else if (count > 1) {
        list_names(&completion.found);
        outcome = CC_REDISPLAY;
    }
    intern_free(&completion.found);
    free(shared);
    free(line);
    return outcome;
}

/* Makes the folders on the way. */
static char *history_path(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    char *path;
    if (state != NULL && *state == '/')
        path = xasprintf("%s/sonde/history", state);
    else if (home != NULL && *home == '/')
        path = xasprintf("%s/.local/state/sonde/history", home);
    else
        return NULL;
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return path;
}

struct editor *editor_open(const struct vocabulary *vocabulary)
{
    struct editor *editor = xcalloc(1, sizeof *editor);
    editor->vocabulary = *vocabulary;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return editor;
    /* Names are UTF-8, and libedit drops what its locale cannot spell. */
    if (setlocale(LC_CTYPE, "") == NULL || MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    editor->history = history_init();
    editor->terminal = editor->history ? el_init("sonde", stdin, stdout, stderr) : NULL;
    if (editor->terminal == NULL)
        return editor;
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    editor->history_path = history_path();
    if (editor->history_path != NULL)
        history(editor->history, &event, H_LOAD, editor->history_path);
    el_set(editor->terminal, EL_CLIENTDATA, editor);
    el_set(editor->terminal, EL_EDITOR, "emacs");
    el_set(editor->terminal, EL_PROMPT, prompt);
    el_set(editor->terminal, EL_SIGNAL, 1);
    el_set(editor->terminal, EL_HIST, history, editor->history);
    /* The narrow form of this call leaks copies of its names. */
    el_wset(editor->terminal, EL_ADDFN, L"complete", L"Complete a name", complete);
    el_set(editor->terminal, EL_BIND, "^I", "complete", NULL);
    el_set(editor->terminal, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_source(editor->terminal, NULL);
    return editor;
}

static volatile sig_atomic_t interrupted;

static void note_interruption(__attribute__((unused)) int signal_number)
{
    interrupted = true;
}

static const char *read_edited(struct editor *editor)
{
    struct sigaction before;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interruption}, &before);
    interrupted = false;
    int length;
    const char *line = el_gets(editor->terminal, &length);
    sigaction(SIGINT, &before, NULL);
    if (line == NULL) {
        putchar('\n');
        return interrupted ? "" : NULL;
    }
    if (line[strspn(line, " \t\n")] != '\0') {
        HistEvent event;
        char *entry = xstrndup(line, strcspn(line, "\n"));
        history(editor->history, &event, H_ENTER, entry);
        free(entry);
        if (editor->history_path != NULL)
            history(editor->history, &event, H_SAVE, editor->history_path);
    }
    return line;
}

const char *editor_read(struct editor *editor)
{
    if (editor->terminal != NULL)
        return read_edited(editor);
    if (isatty(STDIN_FILENO))
        fputs(prompt(NULL), stderr);
    if (getline(&editor->line, &editor->line_capacity, stdin) < 0)
        return NULL;
    return editor->line + text_mark_length(editor->line);
}

void editor_close(struct editor *editor)
{
    if (editor->terminal != NULL)
        el_end(editor->terminal);
    if (editor->history != NULL)
        history_end(editor->history);
    free(editor->history_path);
    free(editor->line);
    free(editor);
}
