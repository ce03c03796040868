#include "report/findings/findings_builder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "profile/sample_type.h"
#include "profile/units.h"

/* Frees `text`. */
static const char *keep(struct findings_builder *builder, char *text)
{
    const char *kept = arena_copy(&builder->findings->storage, text, strlen(text));
    free(text);
    return kept;
}

const char *finding_text(struct findings_builder *builder, const char *format, ...)
{
    return keep(builder, FORMAT_ARGUMENTS(format));
}

void findings_add_remark(struct findings_builder *builder, enum finding_level level, const char *id,
                         const char *title, const char *format, ...)
{
    struct finding remark = {.id = id, .level = level, .title = title};
    remark.text = keep(builder, FORMAT_ARGUMENTS(format));
    VEC_PUSH(&builder->findings->all, remark);
}

bool findings_was_off(const struct findings_builder *builder, struct named_profile input,
                      int64_t rate)
{
    return builder->metadata.command != NULL && rate == 0 &&
           (input.profile == NULL || input.profile->samples.count == 0);
}

bool findings_open_view(const struct findings_builder *builder, struct named_profile input,
                        const char *type, struct view *view)
{
    if (input.profile == NULL || (type != NULL && sample_type_find(input.profile, type) < 0))
        return false;
    struct view_options options = view_options_default();
    options.sample_index = type;
    options.fold_runtime = !builder->options->keep_runtime;
    options.interpreter_frames = builder->options->keep_runtime;
    return view_open(view, input.profile, &options, NULL, NULL);
}

struct finding finding_result(struct findings_builder *builder, struct named_profile input,
                              const struct view *view, struct ranking_request request)
{
    request.row_count = builder->options->row_count;
    if (request.wants == NULL)
        findings_weigh_unnamed(builder, input.profile, view);
    return (struct finding){
        .level = FINDING_RESULT,
        .profile = input.name,
        .sample_type = finding_text(builder, "%s", view->type),
        .unit = finding_text(builder, "%s", view->unit),
        .rows = ranking_build(view, &request, &builder->findings->storage),
        /* The view knows the share of the whole profile only. */
        .folded = request.wants == NULL ? view->fold.folded : 0,
        .in_kernel = request.wants == NULL ? view->fold.in_kernel : 0,
    };
}

void findings_add_result(struct findings_builder *builder, struct finding result, const char *id,
                         const char *title, struct buffer *text)
{
    if (result.in_kernel > 0 && result.folded == result.in_kernel)
        buffer_printf(text, "; %s in the kernel is folded into callers",
                      finding_share(result.in_kernel, result.rows.total).text);
    else if (result.folded > 0 && result.in_kernel > 0)
        buffer_printf(text, "; %s in the kernel and %s in runtime internals is folded into callers",
                      finding_share(result.in_kernel, result.rows.total).text,
                      finding_share(result.folded - result.in_kernel, result.rows.total).text);
    else if (result.folded > 0)
        buffer_printf(text, "; %s in runtime internals is folded into callers",
                      finding_share(result.folded, result.rows.total).text);
    result.id = id;
    result.title = title;
    result.text = finding_text(builder, "%s", buffer_text(text));
    buffer_free(text);
    VEC_PUSH(&builder->findings->all, result);
}

struct short_text finding_share(int64_t part, int64_t whole)
{
    double percent = whole != 0 ? 100 * (double)part / (double)whole : 0;
    struct short_text share = {"<0.1%"};
    if (percent >= 0.05 || part == 0)
        snprintf(share.text, sizeof share.text, "%.*f%%", percent < 9.95 && part != 0, percent);
    return share;
}

struct short_text finding_amount(int64_t value, const char *unit)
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
