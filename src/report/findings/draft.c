#include "report/findings/draft.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "profile/sample_type.h"
#include "profile/units.h"

PRINTF_LIKE(2, 0) static const char *keep(struct draft *draft, const char *format, va_list args)
{
    struct buffer text = {0};
    buffer_vprintf(&text, format, args);
    const char *kept = arena_copy(&draft->findings->storage, buffer_text(&text), text.size);
    buffer_free(&text);
    return kept;
}

const char *draft_text(struct draft *draft, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = keep(draft, format, args);
    va_end(args);
    return text;
}

void draft_remark(struct draft *draft, enum finding_level level, const char *id, const char *title,
                  const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct finding remark = {.id = id, .level = level, .title = title};
    remark.text = keep(draft, format, args);
    va_end(args);
    VEC_PUSH(&draft->findings->all, remark);
}

bool draft_was_off(const struct draft *draft, struct evidence evidence, int64_t rate)
{
    return draft->facts.command != NULL && rate == 0 &&
           (evidence.profile == NULL || evidence.profile->samples.count == 0);
}

bool draft_open(const struct draft *draft, struct evidence evidence, const char *type,
                struct view *view)
{
    if (evidence.profile == NULL || (type != NULL && sample_type_find(evidence.profile, type) < 0))
        return false;
    struct view_options options = view_options_default();
    options.sample_index = type;
    options.fold_runtime = !draft->options->keep_runtime;
    return view_open(view, evidence.profile, &options, NULL, NULL);
}

struct finding draft_result(struct draft *draft, struct evidence evidence, const struct view *view,
                            struct ranking_request request)
{
    request.row_count = draft->options->row_count;
    return (struct finding){
        .level = FINDING_RESULT,
        .profile = evidence.name,
        .sample_type = draft_text(draft, "%s", view->type),
        .unit = draft_text(draft, "%s", view->unit),
        .rows = ranking_build(view, &request, &draft->findings->storage),
        /* The view knows the share of the whole profile only. */
        .folded = request.wants == NULL ? view->fold.folded : 0,
    };
}

void draft_add(struct draft *draft, struct finding result, const char *id, const char *title,
               struct buffer *text)
{
    if (result.folded > 0)
        buffer_printf(text, "; %s in runtime internals is folded into callers",
                      draft_share(result.folded, result.rows.total).text);
    result.id = id;
    result.title = title;
    result.text = draft_text(draft, "%s", buffer_text(text));
    buffer_free(text);
    VEC_PUSH(&draft->findings->all, result);
}

struct short_text draft_share(int64_t part, int64_t whole)
{
    double percent = whole != 0 ? 100 * (double)part / (double)whole : 0;
    struct short_text share = {"<0.1%"};
    if (percent >= 0.05 || part == 0)
        snprintf(share.text, sizeof share.text, "%.*f%%", percent < 9.95 && part != 0, percent);
    return share;
}

struct short_text draft_amount(int64_t value, const char *unit)
{
    double nanoseconds = unit_ratio(unit, "ns");
    double bytes = unit_ratio(unit, "bytes");
    double scaled = (double)value * (nanoseconds + bytes);
    if (nanoseconds + bytes > 0 && fabs(scaled) < 0x1p62)
        return nanoseconds > 0 ? text_duration((int64_t)scaled) : text_bytes((int64_t)scaled);
    struct short_text count;
    snprintf(count.text, sizeof count.text, "%" PRId64, value);
    return count;
}
