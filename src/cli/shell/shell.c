#include "cli/shell/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/help.h"
#include "cli/output.h"
#include "cli/shell/editor.h"
#include "cli/shell/pprof.h"
#include "profile/sample_type.h"
#include "report/print/text_output.h"

#define BLANKS " \t\r\n"
#define TOP_ROWS 10

static const struct option_group *const setting_groups[] = {&view_display_group, &view_filter_group,
                                                            &view_path_group};

struct shell {
    const struct profile *profile;
    const struct reading *reading;
    const struct arguments *args;
    struct report_request settings;
    struct arena texts; /* Every line so far: the settings point into them. */
    text_list words;    /* The commands and options. */
    bool done;
};

static const struct option_spec *find_setting(const char *name)
{
    const struct option_spec *spec = NULL;
    for (size_t i = 0; spec == NULL && i < COUNT_OF(setting_groups); i++)
        spec = option_find(setting_groups[i], name);
    return spec;
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]) != NULL)
        text[--length] = '\0';
    return text;
}

/* Changes nothing if the value is bad. */
static bool assign(struct shell *shell, const struct option_spec *spec, const char *value,
                   struct error *err)
{
    struct view_options options = shell->settings.view;
    size_t index;
    if (value == NULL && spec->value_name != NULL)
        return error_set(err, "give a value: %s=%s", spec->name, spec->value_name);
    if (!option_set(spec, &options, value, err) || !view_options_check(&options, err) ||
        !sample_type_select(shell->profile, options.sample_index, &index, err))
        return false;
    shell->settings.view = options;
    return true;
}

/* A sample type's name, alone or after "total_" or "mean_", selects it. */
static bool select_type(struct shell *shell, const char *word)
{
    static const char *const prefixes[] = {"", "total_", "mean_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        size_t length = strlen(prefixes[i]);
        if (strncmp(word, prefixes[i], length) == 0 &&
            sample_type_find(shell->profile, word + length) >= 0) {
            shell->settings.view.sample_index = word + length;
            if (length > 0)
                shell->settings.view.mean = *word == 'm';
            return true;
        }
    }
    return false;
}

static void put_settings(struct shell *shell, struct text_output *printed)
{
    struct buffer value = {0};
    for (size_t i = 0; i < COUNT_OF(setting_groups); i++) {
        OPTION_EACH (spec, setting_groups[i]) {
            if (spec->kind == OPTION_CALL)
                continue;
            value.size = 0;
            option_put_value(&value, spec, &shell->settings.view);
            bool is_unset = spec->kind != OPTION_TEXT && *buffer_text(&value) == '-';
            text_output_line(printed, "  %-20s = %s", spec->name,
                             is_unset ? "(default)" : buffer_text(&value));
        }
    }
    buffer_free(&value);
    buffer_puts(&printed->text, "Sample types:");
    VEC_EACH (type, &shell->profile->sample_types) {
        buffer_putc(&printed->text, ' ');
        text_put_printable(&printed->text, profile_text(shell->profile, type->type));
    }
    buffer_putc(&printed->text, '\n');
}

static void put_command(struct buffer *out, const struct option_spec *spec)
{
    buffer_printf(out, "  %s %-*s%s\n", spec->name, 27 - (int)strlen(spec->name),
                  spec->value_name ? spec->value_name : "", spec->help);
}

static void put_help(struct buffer *out)
{
    buffer_puts(out, "Commands:\n");
    OPTION_EACH (spec, &pprof_report_group)
        if (spec->help != NULL)
            put_command(out, spec);
    buffer_puts(out, "  o, options                  Show the options\n"
                     "  :                           Clear the filters\n"
                     "  help [WORD]                 Explain a command or an option\n"
                     "  quit                        Leave, as Ctrl-D does\n\n"
                     "A report takes a count, patterns to focus on, -patterns to ignore, -cum and\n"
                     ">FILE, as in `top20 -cum parse -malloc >top.txt`. Tab completes names.\n");
    for (size_t i = 0; i < COUNT_OF(setting_groups); i++) {
        buffer_printf(out, "\n%s:\n", setting_groups[i]->title);
        OPTION_EACH (spec, setting_groups[i])
            help_put_option(out, spec, "");
    }
}

static bool help(struct shell *shell, const char *topic, struct error *err)
{
    struct buffer out = {0};
    const struct option_spec *command = option_find(&pprof_report_group, topic);
    if (*topic == '\0')
        put_help(&out);
    else if (command != NULL && command->help != NULL)
        put_command(&out, command);
    else if (find_setting(topic) != NULL)
        help_put_option(&out, find_setting(topic), "");
    else
        return option_fail_unknown(err, "command or option", topic, &shell->words, "");
    output_finish(&out, NULL);
    return true;
}

static bool is_count(const char *word)
{
    return *word != '\0' && word[strspn(word, "0123456789")] == '\0';
}

static void add_alternative(struct shell *shell, const char **pattern, const char *alternative)
{
    char *joined = *pattern ? xasprintf("%s|%s", *pattern, alternative) : xstrdup(alternative);
    *pattern = arena_copy(&shell->texts, joined, strlen(joined));
    free(joined);
}

/* What follows a report's name and pattern. It holds for this report only. */
static bool take_arguments(struct shell *shell, struct report_request *request, char **rest,
                           struct error *err)
{
    const char *focus = NULL;
    const char *ignore = NULL;
    for (char *word; (word = strtok_r(NULL, BLANKS, rest)) != NULL;) {
        if (is_count(word)) {
            if (!view_options_set(&request->view, "nodecount", word, err))
                return false;
        } else if (*word == '>') {
            request->output = word[1] != '\0' ? word + 1 : strtok_r(NULL, BLANKS, rest);
            if (request->output == NULL)
                return error_set(err, "name a file after >");
        } else if (strcmp(word, "-cum") == 0 || strcmp(word, "--cum") == 0) {
            request->view.sort = SORT_CUM;
        } else {
            add_alternative(shell, *word == '-' ? &ignore : &focus, word + (*word == '-'));
        }
    }
    struct profile_filters *filters = &request->view.filters;
    if (focus != NULL)
        *(request->type == &tags_report ? &filters->tagfocus : &filters->focus) = focus;
    if (ignore != NULL)
        *(request->type == &tags_report ? &filters->tagignore : &filters->ignore) = ignore;
    return true;
}

static bool report(struct shell *shell, char *word, char **rest, struct error *err)
{
    struct report_request request = shell->settings;
    char *digits = word + strcspn(word, "0123456789");
    if (digits > word && is_count(digits)) {
        if (!view_options_set(&request.view, "nodecount", digits, err))
            return false;
        *digits = '\0';
    }
    const struct option_spec *spec = option_find(&pprof_report_group, word);
    if (spec == NULL && find_setting(word) != NULL)
        return error_set(err, "did you mean %s=%s?", word, trim(*rest));
    if (spec == NULL)
        return option_fail_unknown(err, "command", word, &shell->words, "");
    const char *pattern = spec->value_name ? strtok_r(NULL, BLANKS, rest) : "true";
    if (pattern == NULL)
        return error_set(err, "%s needs a pattern for the functions", word);
    if (!spec->set(&request, spec, pattern, err) || !take_arguments(shell, &request, rest, err))
        return false;
    if (request.type == &top_report && request.view.nodecount == VIEW_DEFAULT)
        request.view.nodecount = TOP_ROWS;
    if (!report_request_check(&request, shell->reading, shell->args, err))
        return false;
    report_request_run(&request, shell->profile);
    return true;
}

static bool is_any(const char *word, const char *first, const char *second)
{
    return strcmp(word, first) == 0 || strcmp(word, second) == 0;
}

static bool obey_command(struct shell *shell, char *line, struct error *err)
{
    char *rest;
    char *word = strtok_r(line, BLANKS, &rest);
    if (is_any(word, "quit", "exit") || strcmp(word, "q") == 0) {
        shell->done = true;
    } else if (is_any(word, "help", "?")) {
        return help(shell, trim(rest), err);
    } else if (is_any(word, "options", "o")) {
        struct text_output printed = {0};
        put_settings(shell, &printed);
        output_finish(&printed.text, NULL);
    } else if (strcmp(word, ":") == 0) {
        struct profile_filters *filters = &shell->settings.view.filters;
        *filters = (struct profile_filters){.unit = filters->unit};
    } else {
        return report(shell, word, &rest, err);
    }
    return true;
}

static bool obey(struct shell *shell, char *line, struct error *err)
{
    if (*line == '\0' || *line == '#' || select_type(shell, line))
        return true;
    size_t length = strcspn(line, "=" BLANKS);
    char *after = line + length + strspn(line + length, BLANKS);
    if (*after != '=' && (*after != '\0' || find_setting(line) == NULL))
        return obey_command(shell, line, err);
    char *value = *after == '=' ? trim(after + 1) : NULL;
    line[length] = '\0';
    if (value != NULL && strcmp(line, "output") == 0) {
        shell->settings.output = *value != '\0' ? value : NULL;
        return true;
    }
    const struct option_spec *spec = find_setting(line);
    return spec ? assign(shell, spec, value, err)
                : option_fail_unknown(err, "option", line, &shell->words, "");
}

static void list_words(struct shell *shell)
{
    static const char *const own[] = {"help", "options", "output", "quit"};
    VEC_APPEND(&shell->words, own, COUNT_OF(own));
    OPTION_EACH (spec, &pprof_report_group)
        if (spec->help != NULL)
            VEC_PUSH(&shell->words, spec->name);
    for (size_t i = 0; i < COUNT_OF(setting_groups); i++)
        OPTION_EACH (spec, setting_groups[i])
            VEC_PUSH(&shell->words, spec->name);
}

static void greet(const struct shell *shell)
{
    struct view view;
    struct view_options options = view_options_default();
    options.sample_index = shell->settings.view.sample_index;
    struct text_output printed = {0};
    if (view_open(&view, shell->profile, &options, NULL, NULL)) {
        text_output_profile(&printed, &view, NULL);
        if (view.total == 0 && shell->profile->sample_types.count > 1)
            text_output_line(&printed, "There are no samples of this type; `o` lists the others.");
        view_close(&view);
    }
    text_output_line(&printed, "Try `top`, `list FUNCTION` or `help`.");
    output_finish(&printed.text, NULL);
}

/* If the profile came through stdin, commands can still come from the terminal. */
static void regain_terminal(const struct arguments *args)
{
    bool used_stdin = false;
    for (int i = 0; i < args->count; i++)
        used_stdin |= strcmp(args->operands[i], "-") == 0;
    int terminal = used_stdin && isatty(STDOUT_FILENO) ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1;
    if (terminal > STDIN_FILENO) {
        dup2(terminal, STDIN_FILENO);
        close(terminal);
    }
}

static bool goes_on(const struct shell *shell)
{
    return !shell->done && output_stdout_failure() == 0;
}

int shell_run(const struct profile *profile, const struct report_request *settings,
              const struct reading *reading, const struct arguments *args)
{
    struct shell shell = {
        .profile = profile, .reading = reading, .args = args, .settings = *settings};
    shell.settings.interactive = true;
    shell.settings.view.compact_labels = true;
    list_words(&shell);
    regain_terminal(args);
    greet(&shell);
    struct editor *editor = editor_open(&(struct vocabulary){&shell.words, profile});
    for (const char *line; goes_on(&shell) && (line = editor_read(editor)) != NULL;) {
        struct error err;
        char *rest = arena_copy(&shell.texts, line, strlen(line));
        while (rest != NULL && goes_on(&shell))
            if (!obey(&shell, trim(strsep(&rest, "\r")), &err))
                say("%s", err.message);
    }
    editor_close(editor);
    VEC_FREE(&shell.words);
    arena_free(&shell.texts);
    int failure = output_stdout_failure();
    return failure == 0 || failure == EPIPE ? STATUS_OK : STATUS_BAD_INPUT;
}
