#include "symbols/named/python_scopes.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { DEEPEST_SCOPE = 100, LARGEST_SOURCE = 8 << 20, TAB_WIDTH = 8 };

struct source_scan {
    const char *at, *end;
    int64_t line;
};

/* One logical line. */
struct statement {
    const char *start, *end;
    int64_t first_line, last_line;
    size_t indent;
    const char *name; /* What it defines, or NULL. */
    size_t name_length;
    bool is_class;
};

static char take(struct source_scan *scan)
{
    scan->line += *scan->at == '\n';
    return *scan->at++;
}

static bool is_next(const struct source_scan *scan, const char *text, size_t length)
{
    return (size_t)(scan->end - scan->at) >= length && memcmp(scan->at, text, length) == 0;
}

static void pass_string(struct source_scan *scan, char quote)
{
    const char pair[] = {quote, quote};
    bool is_long = is_next(scan, pair, 2);
    scan->at += is_long ? 2 : 0;
    while (scan->at < scan->end && (is_long || *scan->at != '\n')) {
        char letter = take(scan);
        if (letter == '\\' && scan->at < scan->end) {
            scan->at += is_next(scan, "\r\n", 2);
            take(scan);
        } else if (letter == quote && (!is_long || is_next(scan, pair, 2))) {
            scan->at += is_long ? 2 : 0;
            return;
        }
    }
}

/* Stops at the newline that ends it. */
static void pass_statement(struct source_scan *scan)
{
    for (int64_t depth = 0; scan->at < scan->end && (*scan->at != '\n' || depth > 0);) {
        char letter = take(scan);
        if (letter == '#') {
            const char *newline = memchr(scan->at, '\n', scan->end - scan->at);
            scan->at = newline != NULL ? newline : scan->end;
        } else if (letter == '"' || letter == '\'') {
            pass_string(scan, letter);
        } else if (letter == '\\' && scan->at < scan->end) {
            scan->at += is_next(scan, "\r\n", 2);
            take(scan);
        } else {
            depth += (letter == '(' || letter == '[' || letter == '{') -
                     (letter == ')' || letter == ']' || letter == '}');
        }
    }
}

static bool pass_keyword(struct source_scan *scan, const char *word)
{
    size_t length = strlen(word);
    if (!is_next(scan, word, length) || scan->at + length == scan->end ||
        !isblank((unsigned char)scan->at[length]))
        return false;
    for (scan->at += length; scan->at < scan->end && isblank((unsigned char)*scan->at);)
        scan->at++;
    return true;
}

static void read_definition(struct statement *statement)
{
    struct source_scan scan = {statement->start, statement->end, 0};
    pass_keyword(&scan, "async");
    statement->is_class = pass_keyword(&scan, "class");
    if (!statement->is_class && !pass_keyword(&scan, "def"))
        return;
    statement->name = scan.at;
    while (scan.at < scan.end &&
           (isalnum((unsigned char)*scan.at) || *scan.at == '_' || *scan.at & 0x80))
        scan.at++;
    statement->name_length = scan.at - statement->name;
}

static bool next_statement(struct source_scan *scan, struct statement *statement)
{
    for (size_t indent = 0; scan->at < scan->end;) {
        if (*scan->at == '#') {
            pass_statement(scan);
        } else if (isspace((unsigned char)*scan->at)) {
            char space = take(scan);
            indent = space == ' '    ? indent + 1
                     : space == '\t' ? indent / TAB_WIDTH * TAB_WIDTH + TAB_WIDTH
                                     : 0;
        } else {
            *statement = (struct statement){scan->at, .first_line = scan->line, .indent = indent};
            pass_statement(scan);
            statement->end = scan->at;
            statement->last_line = scan->line;
            read_definition(statement);
            return true;
        }
    }
    return false;
}

/* A function's first line is that of its first decorator. */
static bool holds_code(struct source_scan *scan, struct statement statement, const char *name,
                       int32_t first_line)
{
    if (name[0] == '<') {
        const char *word = strcmp(name, "<lambda>") == 0 ? "lambda" : "for";
        return memmem(statement.start, statement.end - statement.start, word, strlen(word)) != NULL;
    }
    if (statement.first_line != first_line)
        return false;
    while (*statement.start == '@')
        if (!next_statement(scan, &statement))
            return false;
    return statement.name != NULL && statement.name_length == strlen(name) &&
           memcmp(statement.name, name, statement.name_length) == 0;
}

void python_put_scope(const char *source, size_t size, const char *name, int32_t first_line,
                      struct buffer *out)
{
    struct source_scan scan = {source, source + size, 1};
    struct statement scopes[DEEPEST_SCOPE], statement;
    size_t depth = 0;
    do {
        if (!next_statement(&scan, &statement))
            return;
        while (depth > 0 && scopes[depth - 1].indent >= statement.indent)
            depth--;
        if (statement.name != NULL && statement.last_line < first_line && depth < DEEPEST_SCOPE)
            scopes[depth++] = statement;
    } while (statement.last_line < first_line);
    if (statement.first_line > first_line || !holds_code(&scan, statement, name, first_line))
        return;
    for (size_t i = 0; i < depth; i++) {
        buffer_put(out, scopes[i].name, scopes[i].name_length);
        buffer_puts(out, scopes[i].is_class ? "." : ".<locals>.");
    }
}

static bool may_read(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size <= LARGEST_SOURCE &&
           (status->st_mode & S_IROTH || (status->st_uid == geteuid() && geteuid() != 0));
}

void python_put_scope_of(const struct symbol_frame *frame, struct buffer *out)
{
    struct stat status;
    /* Looking first keeps a device from being opened. */
    if (frame->file[0] != '/' || stat(frame->file, &status) != 0 || !may_read(&status))
        return;
    int fd = open(frame->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && may_read(&status)) {
        char *source = xmalloc(status.st_size + 1);
        ssize_t size = read(fd, source, status.st_size);
        if (size > 0)
            python_put_scope(source, size, frame->name, frame->start_line, out);
        free(source);
    }
    close(fd);
}
