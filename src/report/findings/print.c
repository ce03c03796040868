#include "report/findings/print.h"

#include <string.h>

#include "report/findings/draft.h"
#include "report/findings/fit.h"

#define CALLED_BY " ← "

enum {
    MARGIN = 14,        /* Titles and amounts stand left of it. */
    SHARE_COLUMNS = 7,  /* "  4.2% " */
    ARROW_COLUMNS = 3,  /* Of CALLED_BY. */
    SHORTEST_NAME = 16, /* Below this a caller is left out. */
    ROOMIEST = 8,
};

struct printer {
    struct page *page;
    const struct findings *findings;
    size_t columns;
    size_t room;     /* The rows of the CPU table; the others get fewer. SIZE_MAX shows all. */
    bool is_cramped; /* No blank lines, no minor results, and one command. */
};

static void put_styled(struct page *page, enum style style, const char *text)
{
    page_style(page, style);
    buffer_puts(&page->text, text);
    page_style(page, STYLE_PLAIN);
}

static void put_spaces(struct page *page, size_t count)
{
    buffer_printf(&page->text, "%*s", (int)count, "");
}

static void put_titled(const struct printer *printer, enum style style, const char *title,
                       const char *text)
{
    put_styled(printer->page, style, title);
    put_spaces(printer->page, MARGIN - strlen(title));
    fit_paragraph(&printer->page->text, text, MARGIN, printer->columns);
}

/* "function ← caller (reason)" in at most `columns`. With `favours_caller`, the function gives up
 * room too: at a lock it is often just the program's wrapper. Returns the width. */
static size_t put_site(struct page *page, const struct finding_row *row, size_t columns,
                       bool favours_caller)
{
    struct buffer reason = {0};
    size_t reason_width = 0;
    if (row->reason != NULL) {
        buffer_puts(&reason, " (");
        reason_width = fit_name(&reason, row->reason, SHORTEST_NAME / 2) + strlen(" ()");
        buffer_putc(&reason, ')');
    }
    columns -= reason_width;
    size_t yielded = 0;
    if (favours_caller && row->caller != NULL)
        yielded = ARROW_COLUMNS + strnlen(row->caller, columns / 2);
    size_t width = fit_name(&page->text, row->function, columns - yielded);
    page_style(page, STYLE_FAINT);
    size_t least = row->caller != NULL ? strnlen(row->caller, SHORTEST_NAME) : 0;
    if (least > 0 && width + ARROW_COLUMNS + least <= columns) {
        buffer_puts(&page->text, CALLED_BY);
        width += ARROW_COLUMNS;
        width += fit_name(&page->text, row->caller, columns - width);
    }
    buffer_puts(&page->text, buffer_text(&reason));
    page_style(page, STYLE_PLAIN);
    buffer_free(&reason);
    return width + reason_width;
}

static void put_amount(struct page *page, int64_t value, int64_t total, const char *unit)
{
    page_style(page, page_heat(value, total));
    buffer_printf(&page->text, "%*s %5s  ", MARGIN - 2, draft_amount(value, unit).text,
                  draft_share(value, total).text);
    page_style(page, STYLE_PLAIN);
}

static bool is_minor(const char *id)
{
    return strcmp(id, "idle") == 0 || strcmp(id, "allocs") == 0;
}

static size_t row_limit(const struct printer *printer, const char *id)
{
    if (printer->room == SIZE_MAX || strcmp(id, "cpu") == 0 || strcmp(id, "profile") == 0)
        return printer->room;
    return is_minor(id) ? printer->room / 3 : (printer->room + !printer->is_cramped) / 2;
}

/* On one screen, rows under 1% are noise. */
static bool is_worth_a_row(const struct printer *printer, size_t rank, int64_t value, int64_t total)
{
    return rank == 0 || printer->room == SIZE_MAX || value >= total / 100;
}

/* One side of a lock: "held by   97% function ← caller". Returns the width. */
static size_t put_side(struct page *page, const char *role, const struct finding_rows *rows,
                       size_t columns)
{
    put_styled(page, STYLE_FAINT, role);
    size_t width = strlen(role);
    if (rows->count == 0) {
        buffer_puts(&page->text, " not sampled");
        return width + strlen(" not sampled");
    }
    struct short_text share = draft_share(rows->items[0].value, rows->total);
    buffer_printf(&page->text, " %s ", share.text);
    width += strlen(share.text) + 2;
    return width + put_site(page, &rows->items[0], columns - width, true);
}

/* The top holder and the top waiter: side by side where both fit whole, else on two lines. */
static void put_lock(const struct printer *printer, const struct finding_lock *lock, int64_t total)
{
    struct page *page = printer->page;
    size_t indent = MARGIN + SHARE_COLUMNS - 1;
    size_t columns = printer->columns - indent;
    put_amount(page, lock->delay_ns, total, "ns");
    fit_name(&page->text, lock->name, columns);
    buffer_putc(&page->text, '\n');

    struct page scratch = {0};
    size_t waiter_width = put_side(&scratch, "waiter", &lock->waiters, columns);
    buffer_free(&scratch.text);
    put_spaces(page, indent);
    if (put_side(page, "holder", &lock->holders, columns) + 3 + waiter_width <= columns) {
        put_styled(page, STYLE_FAINT, " | ");
    } else {
        buffer_putc(&page->text, '\n');
        put_spaces(page, indent);
    }
    put_side(page, "waiter", &lock->waiters, columns);
    buffer_putc(&page->text, '\n');
}

static void put_result(const struct printer *printer, const struct finding *result)
{
    const struct findings *findings = printer->findings;
    size_t limit = row_limit(printer, result->id);
    int64_t total = result->rows.total;
    if (printer->is_cramped && is_minor(result->id))
        return;
    put_titled(printer, STYLE_HEADING, result->title, result->text);
    for (size_t i = 0; i < result->rows.count && i < limit; i++) {
        const struct finding_row *row = &result->rows.items[i];
        if (!is_worth_a_row(printer, i, row->value, total))
            break;
        put_amount(printer->page, row->value, total, result->unit);
        put_site(printer->page, row, printer->columns - MARGIN - SHARE_COLUMNS + 1, false);
        buffer_putc(&printer->page->text, '\n');
    }
    for (size_t i = 0; strcmp(result->id, "locks") == 0 && i < findings->locks.count; i++)
        if (i < limit && is_worth_a_row(printer, i, findings->locks.items[i].delay_ns, total))
            put_lock(printer, &findings->locks.items[i], total);
}

/* Prints the run of remarks of one kind that starts at `first`. Returns its length. */
static size_t put_remarks(const struct printer *printer, size_t first)
{
    const struct finding *remarks = printer->findings->all.items + first;
    size_t count = 1;
    while (first + count < printer->findings->all.count &&
           strcmp(remarks[count].id, remarks->id) == 0)
        count++;
    bool is_alert = remarks->level == FINDING_ALERT;
    size_t limit = strcmp(remarks->id, "symbols") == 0 ? (printer->room - 1) / 3 + 1 : ROOMIEST;
    size_t shown = printer->room == SIZE_MAX || count <= limit + 1 ? count : limit;
    for (size_t i = 0; i < shown; i++)
        put_titled(printer, is_alert ? STYLE_HOT : STYLE_WARM, i == 0 ? remarks->title : "",
                   remarks[i].text);
    if (shown < count)
        page_line(printer->page, "%*s…and %zu more: `sonde report --all` shows them", MARGIN, "",
                  count - shown);
    return count;
}

static void put_steps(const struct printer *printer)
{
    struct page *page = printer->page;
    size_t widest = 0;
    VEC_EACH (step, &printer->findings->next)
        widest = strlen(step->command) > widest ? strlen(step->command) : widest;
    VEC_EACH (step, &printer->findings->next) {
        const char *title = step == printer->findings->next.items ? "Next" : "";
        put_styled(page, STYLE_HEADING, title);
        put_spaces(page, MARGIN - strlen(title));
        text_put_printable(&page->text, step->command);
        if (MARGIN + widest + strlen("  # ") + strlen(step->purpose) <= printer->columns) {
            put_spaces(page, widest - strlen(step->command));
            put_styled(page, STYLE_FAINT, "  # ");
            put_styled(page, STYLE_FAINT, step->purpose);
        }
        buffer_putc(&page->text, '\n');
        if (printer->is_cramped)
            break;
    }
}

static void put_gap(const struct printer *printer)
{
    if (!printer->is_cramped)
        buffer_putc(&printer->page->text, '\n');
}

static void put_all(const struct printer *printer)
{
    const struct findings *findings = printer->findings;
    page_style(printer->page, STYLE_HEADING);
    text_put_printable(&printer->page->text, findings->headline);
    page_style(printer->page, STYLE_PLAIN);
    buffer_putc(&printer->page->text, '\n');
    for (size_t i = 0; i < findings->all.count;) {
        const struct finding *finding = &findings->all.items[i];
        if (i == 0 || finding->level != finding[-1].level)
            put_gap(printer);
        if (finding->level == FINDING_RESULT)
            put_result(printer, finding);
        i += finding->level == FINDING_RESULT ? 1 : put_remarks(printer, i);
    }
    put_gap(printer);
    put_steps(printer);
}

static size_t count_lines(const struct buffer *text, size_t from)
{
    size_t lines = 0;
    for (size_t i = from; i < text->size; i++)
        lines += text->data[i] == '\n';
    return lines;
}

void findings_print(struct page *page, const struct findings *findings,
                    struct findings_layout layout)
{
    enum { NARROWEST = 60, TIGHTEST = 3 };
    struct printer printer = {
        .page = page,
        .findings = findings,
        .columns = layout.columns > NARROWEST ? layout.columns : NARROWEST,
        .room = layout.lines > 0 ? ROOMIEST : SIZE_MAX,
    };
    size_t start = page->text.size;
    put_all(&printer);
    while (layout.lines > 0 && !printer.is_cramped &&
           count_lines(&page->text, start) > layout.lines) {
        printer.is_cramped = printer.room == TIGHTEST;
        printer.room -= !printer.is_cramped;
        page->text.size = start;
        put_all(&printer);
    }
}
