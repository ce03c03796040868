/* Signal-safe. */
#include "python/frame.h"

#include <string.h>

enum {
    COPY_SIZE = UINT8_MAX + 8, /* Holds any field that a layout can name. */
    REFERENCE_TAGS = 3,
    CODE_UNIT = 2,
    LARGEST_TABLE = 16 << 20,
};

bool python_read_link(const struct python_frame_reader *frames, uintptr_t address,
                      struct python_link *link)
{
    const struct python_layout *layout = frames->python->layout;
    uint8_t copy[COPY_SIZE];
    size_t size = layout->minor >= 11 ? layout->owner + 1U : layout->position + 4U;
    if (address % 8 != 0 || !python_read(frames->reader, address, copy, size))
        return false;
    *link = (struct python_link){
        .previous = python_word_at(copy, layout->previous),
        .code = python_word_at(copy, layout->code) & ~(uintptr_t)REFERENCE_TAGS,
        .position = layout->minor >= 11 ? python_word_at(copy, layout->position)
                                        : (uint64_t)python_int_at(copy, layout->position),
        .owner = layout->minor >= 11 ? copy[layout->owner] : 0};
    return true;
}

static bool learn_type(const struct python_frame_reader *frames, uintptr_t type,
                       enum python_type wanted)
{
    static const char names[PYTHON_TYPE_COUNT][8] = {"code", "str", "bytes"};
    char name[8];
    size_t size = strlen(names[wanted]) + 1;
    uintptr_t text = python_read_word(frames->careful, type + PYTHON_TYPE_NAME);
    if (!span_holds(frames->python->extent, text, size) ||
        !python_read(frames->careful, text, name, size) || memcmp(name, names[wanted], size) != 0)
        return false;
    frames->python->types[wanted] = type;
    return true;
}

/* Copies the start of an object, if it is of that type. */
static bool read_object(const struct python_frame_reader *frames, uintptr_t address,
                        enum python_type wanted, uint8_t *copy, size_t size)
{
    if (address == 0 || address % 8 != 0 || !python_read(frames->reader, address, copy, size))
        return false;
    uintptr_t type = python_word_at(copy, PYTHON_OBJECT_TYPE),
              known = frames->python->types[wanted];
    return known != 0 ? type == known : learn_type(frames, type, wanted);
}

/* Returns the number of bytes. A file's name has a surrogate for each byte that is not UTF-8. */
static size_t put_character(char *out, uint32_t code)
{
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *out = (char)code;
        return 1;
    }
    if ((code >= 0xd800 && code <= 0xdfff) || code > 0x10ffff)
        code = 0xfffd;
    size_t size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(0xff00 >> size | code);
    return size;
}

static bool read_wide_text(const struct python_reader *reader, struct span text, size_t width,
                           char *out, size_t room, uint32_t *length)
{
    *length = 0;
    for (uint8_t chunk[64]; text.start < text.end && *length + 4 < room;
         text.start += sizeof chunk) {
        size_t size = text.end - text.start < sizeof chunk ? text.end - text.start : sizeof chunk;
        if (!python_read(reader, text.start, chunk, size))
            return false;
        for (size_t at = 0; at < size && *length + 4 < room; at += width) {
            uint32_t code = 0;
            memcpy(&code, chunk + at, width);
            *length += put_character(out + *length, code);
        }
    }
    return true;
}

static bool read_text(const struct python_frame_reader *frames, uintptr_t address, char *out,
                      size_t room, uint32_t *length)
{
    const struct python_layout *layout = frames->python->layout;
    uint8_t head[PYTHON_TEXT_STATE + 1];
    if (!read_object(frames, address, PYTHON_TEXT, head, sizeof head))
        return false;
    uint8_t state = head[PYTHON_TEXT_STATE];
    uint64_t count = python_word_at(head, PYTHON_OBJECT_SIZE);
    size_t width = state / PYTHON_TEXT_KIND_UNIT % 8;
    count = count < room ? count : room - 1;
    if (!(state & PYTHON_TEXT_IS_COMPACT) || (width != 1 && width != 2 && width != 4))
        return false;
    *length = (uint32_t)count;
    uintptr_t wide = address + layout->other_text;
    bool is_read = state & PYTHON_TEXT_IS_ASCII
                       ? python_read(frames->reader, address + layout->ascii_text, out, count)
                       : read_wide_text(frames->reader, (struct span){wide, wide + count * width},
                                        width, out, room, length);
    out[*length] = '\0';
    return is_read;
}

static bool read_names(struct python_frame_reader *frames, const uint8_t *code)
{
    const struct python_layout *layout = frames->python->layout;
    struct python_frame *frame = &frames->frame;
    uintptr_t name = python_word_at(code, layout->name), file = python_word_at(code, layout->file);
    bool is_read = name != 0 && file != 0 &&
                   (name == frames->name || read_text(frames, name, frame->name, sizeof frame->name,
                                                      &frame->name_length)) &&
                   (file == frames->file ||
                    read_text(frames, file, frame->file, sizeof frame->file, &frame->file_length));
    frame->is_qualified = layout->minor >= 11;
    frames->name = is_read ? name : 0;
    frames->file = is_read ? file : 0;
    return is_read;
}

static bool read_line(struct python_frame_reader *frames, const uint8_t *code, int64_t offset)
{
    const struct python_layout *layout = frames->python->layout;
    uintptr_t lines = python_word_at(code, layout->lines);
    uint8_t head[PYTHON_BYTES_DATA];
    if (!read_object(frames, lines, PYTHON_BYTES, head, sizeof head))
        return false;
    uint64_t size = python_word_at(head, PYTHON_OBJECT_SIZE);
    struct span table = {lines + PYTHON_BYTES_DATA, lines + PYTHON_BYTES_DATA + size};
    int64_t line = frames->frame.first_line = python_int_at(code, layout->first_line);
    if (size > LARGEST_TABLE ||
        !(frames->lines != NULL
              ? python_recall_line(frames->lines, frames->reader, layout->minor, table, offset,
                                   &line)
              : python_find_line(frames->reader, layout->minor, table, offset, &line)))
        return false;
    frames->frame.line = line >= 0 && line <= INT32_MAX ? (int32_t)line : 0;
    return true;
}

enum python_frame_state python_name_frame(struct python_frame_reader *frames,
                                          const struct python_link *link)
{
    const struct python_layout *layout = frames->python->layout;
    uint8_t code[COPY_SIZE];
    if (!read_object(frames, link->code, PYTHON_CODE, code,
                     layout->minor >= 11 ? layout->bytecode : layout->lines + 8U))
        return PYTHON_FRAME_BROKEN;
    int64_t offset = (int64_t)link->position;
    if (layout->minor == 10) {
        offset *= CODE_UNIT;
    } else if (layout->minor >= 11) {
        offset = (int64_t)(link->position - link->code - layout->bytecode);
        /* A frame that is half written may have one function's code and another's position. */
        if (offset < -CODE_UNIT ||
            offset / CODE_UNIT > (int64_t)python_word_at(code, PYTHON_OBJECT_SIZE))
            return PYTHON_FRAME_BROKEN;
        if (link->owner != PYTHON_OWNED_BY_GENERATOR &&
            offset < (int64_t)python_int_at(code, layout->first_traceable) * CODE_UNIT)
            return PYTHON_FRAME_HIDDEN;
    }
    return read_names(frames, code) && read_line(frames, code, offset) ? PYTHON_FRAME_NAMED
                                                                       : PYTHON_FRAME_BROKEN;
}
