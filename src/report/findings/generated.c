/* The note on generated code that has no names, or at which stacks end. */
#include "report/findings/findings_builder.h"

#include <string.h>

#include "profile/code_kind.h"

#define SMALLEST_SHARE 0.05

static bool is_named(const struct profile *profile, uint32_t location, const char *name)
{
    struct profile_location place = profile->locations.items[location];
    if (place.line_count == 0)
        return false;
    uint32_t function = profile->lines.items[place.first_line].function;
    return strcmp(profile_text(profile, profile->functions.items[function].name), name) == 0;
}

void findings_note_generated(struct findings_builder *builder, const struct view *view)
{
    const struct profile *profile = view->profile;
    int64_t unnamed = 0, cut = 0;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        const uint32_t *stack = profile_frames(profile, sample);
        uint32_t depth = profile->samples.items[sample].frame_count;
        if (depth > 0 && is_named(profile, stack[0], FRAME_NAME_UNKNOWN))
            unnamed = view_add(unnamed, view_value(view, sample));
        /* A stack of several generated frames was walked, and ends for another reason. */
        else if (depth > 1 && is_named(profile, stack[depth - 1], FRAME_NAME_TRUNCATED) &&
                 code_kind_of_location(profile, stack[depth - 2]) == CODE_GENERATED &&
                 (depth == 2 || code_kind_of_location(profile, stack[depth - 3]) != CODE_GENERATED))
            cut = view_add(cut, view_value(view, sample));
    }
    double least = SMALLEST_SHARE * (double)view->total;
    if (builder->metadata.command == NULL || view->total <= 0)
        return;
    if ((double)unnamed >= least)
        findings_add_remark(
            builder, FINDING_NOTE, "generated", "Generated",
            "%s of the CPU time is in code that is in no file and has no name. With `runtimes` on, "
            "have its runtime list it, as in a perf map: node --perf-basic-prof, "
            "DOTNET_PerfMapEnabled=1, wasmtime --profile=perfmap, PostgreSQL's "
            "jit_debugging_support=on",
            finding_share(unnamed, view->total).text);
    else if ((double)cut >= least)
        findings_add_remark(
            builder, FINDING_NOTE, "generated", "Generated",
            "%s of the CPU time has stacks that end in generated code. Have its runtime keep frame "
            "pointers, as with -frame-pointer=all for LLVM, or register its unwind tables",
            finding_share(cut, view->total).text);
}
