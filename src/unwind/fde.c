/* Signal-safe. */
#include "unwind/fde.h"

enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_SIGNED = 0x08,
    ENCODING_BASE = 0x70,
    ENCODING_FROM_HERE = 0x10,
    INDEX_ENCODING = 0x3b, /* Signed 32 bits from the index's start: what every linker writes. */
    MOST_UNINDEXED = 20000,
};

uint64_t fde_address(struct memory_cursor *cursor, unsigned encoding)
{
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    uint64_t base = (encoding & ENCODING_BASE) == ENCODING_FROM_HERE ? cursor->at : 0;
    bool is_signed = encoding & ENCODING_SIGNED;
    size_t size = sizes[encoding & 7];
    if ((encoding & 7) == 1)
        return base + cursor_leb(cursor, is_signed);
    if (size == 0 || (encoding & ENCODING_BASE) > ENCODING_FROM_HERE) {
        cursor->failed = true;
        return 0;
    }
    return base + (is_signed ? cursor_signed(cursor, size) : cursor_unsigned(cursor, size));
}

struct fde_index {
    uintptr_t frames, table;
    uint64_t count;
};

static struct fde_index read_index(const struct cfi_tables *tables)
{
    struct memory_cursor cursor = cursor_in(tables->index_bounds, tables->index, tables->memory);
    uint64_t header = cursor_unsigned(&cursor, 4);
    struct fde_index index = {.frames = fde_address(&cursor, header >> 8 & 0xff)};
    index.count = fde_address(&cursor, header >> 16 & 0xff);
    index.table = cursor.at;
    if (cursor.failed || (header & 0xff) != 1 || header >> 24 != INDEX_ENCODING ||
        index.count > (cursor.end - cursor.at) / 8)
        return (struct fde_index){0};
    return index;
}

uintptr_t cfi_frames_address(const struct cfi_tables *tables)
{
    return read_index(tables).frames;
}

static uintptr_t index_word(const struct cfi_tables *tables, uintptr_t at)
{
    int32_t offset;
    if (tables->memory == NULL) {
        __builtin_memcpy(&offset, (const void *)at, sizeof offset);
    } else {
        struct memory_cursor cursor = cursor_in(tables->index_bounds, at, tables->memory);
        offset = (int32_t)cursor_unsigned(&cursor, sizeof offset);
    }
    return tables->index + (uintptr_t)(intptr_t)offset;
}

/* The entry of the last function that starts at or before `address`, or 0. */
static uintptr_t search_index(const struct cfi_tables *tables, uintptr_t address)
{
    struct fde_index index = read_index(tables);
    uint64_t low = 0, high = index.count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (index_word(tables, index.table + middle * 8) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? index_word(tables, index.table + low * 8 - 4) : 0;
}

static struct memory_cursor open_record(const struct cfi_tables *tables, uintptr_t address)
{
    struct memory_cursor cursor = cursor_in(tables->frame_bounds, address, tables->memory);
    uint64_t length = cursor_unsigned(&cursor, 4);
    return cursor_take(&cursor, length == UINT32_MAX ? cursor_unsigned(&cursor, 8) : length);
}

static bool read_augmentation(struct memory_cursor letters, struct memory_cursor data,
                              struct fde *entry)
{
    for (uint64_t letter; (letter = cursor_unsigned(&letters, 1)) != 0;) {
        if (letter == 'R')
            entry->encoding = (uint8_t)cursor_unsigned(&data, 1);
        else if (letter == 'P')
            fde_address(&data, cursor_unsigned(&data, 1) & ENCODING_FORMAT);
        else if (letter == 'L')
            cursor_take(&data, 1);
        else if (letter == 'S')
            entry->is_signal_frame = true;
        else if (letter != 'B' && letter != 'G') /* arm64's second key, and its memory tags. */
            return false;
    }
    return !data.failed;
}

/* Reads a CIE. `*augmented` says whether its entries carry data of their own. */
static bool read_common(struct memory_cursor cursor, struct fde *entry, bool *augmented)
{
    uint64_t id = cursor_unsigned(&cursor, 4), version = cursor_unsigned(&cursor, 1);
    struct memory_cursor letters = cursor;
    while (cursor_unsigned(&cursor, 1) != 0)
        continue;
    entry->code_factor = cursor_leb(&cursor, false);
    entry->data_factor = cursor_leb(&cursor, true);
    entry->return_column = cursor_leb(&cursor, false);
    if (id != 0 || (version != 1 && version != 3) ||
        (entry->return_column != ARCH_LR &&
         (!ARCH_HAS_LINK_REGISTER || entry->return_column >= ARCH_REGISTER_COUNT)))
        return false;

    uint64_t first = cursor_unsigned(&letters, 1);
    *augmented = first == 'z';
    if (*augmented
            ? !read_augmentation(letters, cursor_take(&cursor, cursor_leb(&cursor, false)), entry)
            : first != 0)
        return false;
    entry->common = cursor;
    return !cursor.failed;
}

/* Returns the size of the entry's function, or 0. */
static uint64_t read_entry(const struct cfi_tables *tables, struct memory_cursor cursor,
                           struct fde *entry)
{
    *entry = (struct fde){0};
    uintptr_t here = cursor.at;
    uint64_t back = cursor_unsigned(&cursor, 4);
    bool augmented;
    if (back == 0 || !read_common(open_record(tables, here - back), entry, &augmented))
        return 0;

    entry->function = fde_address(&cursor, entry->encoding);
    uint64_t size = fde_address(&cursor, entry->encoding & ENCODING_FORMAT);
    if (augmented)
        cursor_take(&cursor, cursor_leb(&cursor, false));
    entry->own = cursor;
    return cursor.failed ? 0 : size;
}

/* Stops at the entry for `address`, and returns whether there is one. `*code` covers those read. */
static bool scan(const struct cfi_tables *tables, uintptr_t address, struct fde *entry,
                 struct span *code)
{
    struct memory_cursor record = open_record(tables, tables->index_bounds.start);
    for (int read = 0; !record.failed && record.at < record.end && read < MOST_UNINDEXED; read++) {
        uint64_t size = read_entry(tables, record, entry);
        if (size != 0 && (code->end == 0 || entry->function < code->start))
            code->start = entry->function;
        if (size != 0 && entry->function + size > code->end)
            code->end = entry->function + size;
        if (address - entry->function < size)
            return true;
        /* A section starts with a CIE. */
        if (read == 0 && size != 0)
            break;
        record = open_record(tables, record.end);
    }
    return false;
}

struct span cfi_unindexed_code(const struct cfi_tables *tables)
{
    struct span code = {0};
    scan(tables, UINTPTR_MAX, &(struct fde){0}, &code);
    return code;
}

bool fde_find(const struct cfi_tables *tables, uintptr_t address, struct fde *entry)
{
    if (tables->index == 0)
        return scan(tables, address, entry, &(struct span){0});
    uint64_t size = read_entry(tables, open_record(tables, search_index(tables, address)), entry);
    return address - entry->function < size;
}
