#include "report/findings/leaks.h"

#include <inttypes.h>

#include "report/leaks/leak_report.h"

static void add_lost(struct findings_builder *builder, struct named_profile input,
                     const struct leak_report *report)
{
    struct view view;
    if (!findings_open_view(builder, input, NULL, &view))
        return;
    struct buffer text = {0};
    int64_t count = report->lost.amount.objects;
    if (count == 0)
        buffer_puts(&text, "nothing was found");
    else
        buffer_printf(&text, "%s in %" PRId64 " block%s could not be reached",
                      text_bytes(report->lost.amount.bytes).text, count, count == 1 ? "" : "s");
    if (report->undecided.amount.bytes > 0)
        buffer_printf(&text, "; %s is undecided", text_bytes(report->undecided.amount.bytes).text);
    buffer_printf(&text, "; the check paused the program for %s",
                  text_duration(report->summary.paused_ns).text);
    struct finding result = finding_result(builder, input, &view, (struct ranking_request){0});
    result.folded = 0;
    findings_add_result(builder, result, "lost", "Lost", &text);
    view_close(&view);
}

static void add_kept(struct findings_builder *builder, struct named_profile input,
                     const struct leak_report *report)
{
    struct row_sums sums = {0};
    VEC_EACH (owner, &report->kept.groups)
        row_sums_add(&sums, owner->name, owner->amount.bytes);
    struct finding whole = {.level = FINDING_RESULT,
                            .profile = input.name,
                            .sample_type = "space",
                            .unit = "bytes",
                            .rows.total = report->kept.amount.bytes};
    if (sums.rows.count > 0)
        findings_add_breakdown(builder, whole, &sums.rows, "kept", "Kept",
                               finding_text(builder, "%s, by the global or the frame that holds it",
                                            text_bytes(whole.rows.total).text));
    row_sums_free(&sums);
}

void findings_add_leaks(struct findings_builder *builder, struct named_profile lost,
                        struct named_profile kept)
{
    struct leak_report report = {0};
    if (lost.profile != NULL && kept.profile != NULL &&
        leak_report_add(&report, lost.profile, NULL) &&
        leak_report_add(&report, kept.profile, NULL)) {
        if (report.lost.groups.count + report.kept.groups.count + report.undecided.groups.count >
            0) {
            add_lost(builder, lost, &report);
            add_kept(builder, kept, &report);
        }
        VEC_EACH (note, &report.summary.notes.lines)
            findings_add_remark(builder, FINDING_NOTE, "leaks", "Leaks", "%s", *note);
    }
    leak_report_free(&report);
}
