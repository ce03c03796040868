#include "report/history/recorded.h"

#include <string.h>

#include "profile/formats/proto.h"

struct metadata recorded_metadata(const struct history *history)
{
    struct metadata metadata = {0};
    struct varint_reader all =
        varint_reader_of(history->descriptions.data, history->descriptions.size);
    while (all.at != all.end && !all.has_failed) {
        varint_get_bytes(&all);
        struct varint_reader encoded = varint_get_bytes(&all);
        struct error ignored;
        struct profile *profile =
            all.has_failed ? NULL : proto_decode(encoded.at, encoded.end - encoded.at, &ignored);
        if (profile != NULL)
            metadata_read(&metadata, profile);
        profile_destroy(profile);
    }
    return metadata;
}

struct recorded_type recorded_type_find(const struct history *history, const char *profile,
                                        const char *type)
{
    uint32_t id = names_find_kind(&history->names, profile);
    const struct history_kind *kind = &history->names.kinds.items[id];
    for (size_t index = 0; id != 0 && index < kind->type_count; index++)
        if (strcmp(kind->types[index], type) == 0)
            return (struct recorded_type){id, index};
    return (struct recorded_type){0};
}

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

double recorded_median(double *values, size_t count)
{
    if (count == 0)
        return 0;
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
