#include "profile/formats/read.h"

#include "base/file.h"
#include "profile/formats/gzip.h"
#include "profile/formats/proto.h"

struct profile *profile_read(const void *data, size_t size, struct warnings *warnings,
                             struct error *err)
{
    (void)warnings;
    if (!gzip_detect(data, size))
        return proto_decode(data, size, err);
    struct buffer plain = {0};
    struct profile *profile = NULL;
    if (gzip_decompress(data, size, PROFILE_SIZE_LIMIT, &plain, err))
        profile = proto_decode(plain.data, plain.size, err);
    buffer_free(&plain);
    return profile;
}

struct profile *profile_read_file(const char *path, struct warnings *warnings, struct error *err)
{
    struct buffer data = {0};
    struct profile *profile = NULL;
    if (file_read(path, PROFILE_SIZE_LIMIT, &data, err)) {
        profile = profile_read(data.data, data.size, warnings, err);
        if (profile == NULL)
            error_prefix(err, "%s", path);
    }
    buffer_free(&data);
    return profile;
}
