#include "symbols/generated/jitdump.h"

#include <string.h>
#include <sys/param.h>

enum { MAGIC = 0x4a695444, USES_OTHER_CLOCK = 1, RECORD_LOAD = 0, RECORD_MOVE, RECORD_LINES };

struct jitdump_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct jitdump_head {
    uint32_t type, size;
    int64_t time_ns;
};

/* As much of a record as is needed. Text follows each kind's fields. */
struct jitdump_record {
    struct jitdump_head head;
    union {
        struct {
            uint64_t threads, mapped_at, start, size, index;
            char name[CODE_TABLE_MAX_NAME];
        } load;
        struct {
            uint64_t threads, mapped_at, old_start, start, size;
        } move;
        struct {
            uint64_t code, count, first_address;
            int32_t first_line, discriminator;
            char file[CODE_TABLE_MAX_NAME];
        } lines;
    };
    char end; /* Always NUL. */
};

static void take_record(struct jitdump *dump, struct code_table *table,
                        const struct jitdump_record *record, int64_t when)
{
    if (record->head.type == RECORD_LINES && record->lines.count > 0) {
        dump->source.code = record->lines.code;
        dump->source.line = MAX(record->lines.first_line, 0);
        memcpy(dump->source.file, record->lines.file, sizeof dump->source.file - 1);
    } else if (record->head.type == RECORD_LOAD) {
        bool has_source = dump->source.code == record->load.start;
        code_table_add(table, record->load.start, record->load.size, when,
                       (struct symbol_frame){record->load.name,
                                             .file = has_source ? dump->source.file : NULL,
                                             .line = has_source ? dump->source.line : 0});
        dump->source.code = has_source ? 0 : dump->source.code;
    } else if (record->head.type == RECORD_MOVE) {
        const struct code_entry *old = code_table_find(table, record->move.old_start, when, false);
        if (old != NULL)
            code_table_add(table, record->move.start, record->move.size, when,
                           code_table_function(table, old));
    }
}

static size_t read_header(struct jitdump *dump, const char *bytes, size_t size)
{
    struct jitdump_header header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    dump->has_header = true;
    dump->has_times = !(header.flags & USES_OTHER_CLOCK);
    dump->is_malformed = header.magic != MAGIC || header.size < sizeof header;
    return header.size;
}

size_t jitdump_read(struct jitdump *dump, struct code_table *table, const char *bytes, size_t size,
                    int64_t position)
{
    size_t done = dump->has_header ? 0 : read_header(dump, bytes, size);
    while (dump->has_header && !dump->is_malformed && done + sizeof(struct jitdump_head) <= size) {
        struct jitdump_record record = {0};
        memcpy(&record.head, bytes + done, sizeof record.head);
        size_t needed = MIN(record.head.size, offsetof(struct jitdump_record, end));
        dump->is_malformed = needed < sizeof record.head;
        if (dump->is_malformed || needed > size - done)
            break;
        memcpy(&record, bytes + done, needed);
        take_record(dump, table, &record,
                    dump->has_times ? record.head.time_ns : position + (int64_t)done + 1);
        done += record.head.size;
    }
    return done;
}
