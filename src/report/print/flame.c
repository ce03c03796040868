/* flame.c: a flame graph as SVG. */
#include "report/flame.h"

#include <math.h>
#include <string.h>

#include "report/paths.h"
#include "report/print/picture.h"
#include "report/print/text_output.h"

/* In pixels. */
#define WIDTH 1200.0
#define MARGIN 10
#define HEADER 44
#define ROW 17
#define LETTER 6.7
#define NARROWEST 0.25

/* Levels are added until the picture would be about this large. No viewer opens more. */
#define LARGEST_PICTURE ((size_t)64 << 20)
#define BOX_BYTES 150

struct svg_box {
    uint32_t node;
    double x;
};

struct drawing {
    struct buffer *out;
    struct flame flame;
    VEC(struct svg_box) boxes;
    double scale; /* Pixels for each unit of value. */
    uint32_t depth;
    bool compares, is_cut;
};

/* Places the nodes that are wide enough to see, parents first. */
static void lay_out(struct drawing *drawing)
{
    VEC_PUSH(&drawing->boxes, (struct svg_box){FLAME_ROOT, MARGIN});
    size_t bytes = 0;
    for (size_t i = 0; i < drawing->boxes.count; i++) {
        struct svg_box box = drawing->boxes.items[i];
        const struct flame_node *node = &drawing->flame.nodes.items[box.node];
        if (bytes > LARGEST_PICTURE && node->depth > drawing->depth) {
            drawing->boxes.count = i;
            drawing->is_cut = true;
            return;
        }
        if (box.node != FLAME_ROOT)
            bytes += BOX_BYTES + strlen(view_frame(drawing->flame.view, node->frame)->name);
        flame_expand(&drawing->flame, box.node);
        const struct flame_node *nodes = drawing->flame.nodes.items;
        drawing->depth = nodes[box.node].depth;
        for (uint32_t j = 0; j < nodes[box.node].child_count; j++) {
            uint32_t child = nodes[box.node].first_child + j;
            double width = (double)flame_width(&nodes[child]) * drawing->scale;
            if (width >= NARROWEST)
                VEC_PUSH(&drawing->boxes, (struct svg_box){child, box.x});
            box.x += width;
        }
    }
}

/* Not hash_bytes: a function keeps its colour from one release to the next. */
static unsigned stable_hash(const char *text)
{
    unsigned hash = 0;
    for (; *text != '\0'; text++)
        hash = hash * 31 + (unsigned char)*text;
    return hash;
}

static void put_fill(const struct drawing *drawing, const struct flame_node *node,
                     const struct frame *frame)
{
    if (drawing->compares) {
        double change = (double)(node->positive - node->negative) / (double)flame_width(node);
        int pale = (int)(235 - 140 * sqrt(fabs(change)));
        int mild = (235 + pale) / 2;
        buffer_printf(drawing->out, "#%02x%02x%02x", change > 0 ? 240 : pale,
                      change > 0 ? pale : mild, change < 0 ? 240 : pale);
        return;
    }
    unsigned library = stable_hash(path_base(frame->binary)) % 4;
    unsigned shade = stable_hash(frame->name) % 36;
    buffer_printf(drawing->out, "#%02x%02x%02x", 245 - shade / 3, 135 + 22 * library + shade,
                  node->inlined ? 150 : 85);
}

static void put_shortened(struct buffer *out, const char *name, double width)
{
    size_t room = (size_t)((width - 5) / LETTER);
    struct buffer printable = {0};
    text_put_printable(&printable, name);
    const char *text = buffer_text(&printable);
    if (text_output_width(text) > room) {
        for (printable.size = 0; room-- > 1;)
            printable.size += text_character_length(text + printable.size);
        buffer_puts(&printable, "…");
    }
    text_put_markup(out, buffer_text(&printable));
    buffer_free(&printable);
}

static void put_box(const struct drawing *drawing, struct svg_box box)
{
    static const struct frame all = {.name = "all", .binary = ""};
    struct buffer *out = drawing->out;
    const struct view *view = drawing->flame.view;
    const struct flame_node *node = &drawing->flame.nodes.items[box.node];
    const struct frame *frame = box.node == FLAME_ROOT ? &all : view_frame(view, node->frame);
    double width =
        box.node == FLAME_ROOT ? WIDTH - 2 * MARGIN : (double)flame_width(node) * drawing->scale;
    unsigned y =
        HEADER + ROW * (drawing->flame.inverted ? node->depth : drawing->depth - node->depth);
    int64_t value = view_mean(node->positive - node->negative, node->count);
    buffer_puts(out, "<g><title>");
    text_put_markup(out, frame->name);
    buffer_printf(out, "%s (%s", node->inlined ? " (inline)" : "",
                  drawing->compares && value > 0 ? "+" : "");
    text_put_markup(out, view_label(view, value, NULL).text);
    buffer_printf(out, ", %s)</title>", text_output_share(value, view->total).text);
    buffer_printf(out, "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"", box.x, y,
                  width, ROW - 1);
    put_fill(drawing, node, frame);
    buffer_puts(out, width > 3 ? "\" stroke=\"white\" stroke-width=\".5\"/>" : "\"/>");
    if (width > 5 + 3 * LETTER) {
        buffer_printf(out, "<text x=\"%.2f\" y=\"%u\">", box.x + 3, y + ROW - 5);
        put_shortened(out, frame->name, width);
        buffer_puts(out, "</text>");
    }
    buffer_puts(out, "</g>\n");
}

/* The lines of the output, as one line of text. */
static void put_caption(struct buffer *out, struct text_output *output, int y)
{
    struct buffer line = {0};
    char *rest = buffer_text(&output->text);
    for (char *part; (part = strsep(&rest, "\n")) != NULL;)
        if (*part != '\0' && strncmp(part, "Build ID:", strlen("Build ID:")) != 0)
            buffer_printf(&line, "%s%s", line.size > 0 ? " · " : "", part);
    buffer_printf(out, "<text x=\"%d\" y=\"%d\">", MARGIN, y);
    put_shortened(out, buffer_text(&line), WIDTH - 2 * MARGIN);
    buffer_puts(out, "</text>\n");
    buffer_free(&line);
    buffer_free(&output->text);
}

static void put_header(const struct drawing *drawing)
{
    const struct view *view = drawing->flame.view;
    unsigned height = HEADER + ROW * (drawing->depth + 1) + MARGIN;
    buffer_printf(drawing->out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%u\" "
                  "viewBox=\"0 0 %.0f %u\" font-family=\"monospace\" font-size=\"11\">\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                  WIDTH, height, WIDTH, height);
    struct text_output output = {0};
    text_output_profile(&output, view, NULL);
    put_caption(drawing->out, &output, 18);
    if (drawing->compares)
        text_output_line(&output, "Red grew and blue shrank; width is base plus new");
    if (drawing->is_cut)
        text_output_line(&output, "Too large to draw whole: only the first %u levels are shown",
                         drawing->depth);
    if (drawing->scale == 0)
        text_output_line(&output, "No samples");
    text_output_filters(&output, view, NULL);
    put_caption(drawing->out, &output, 34);
}

void picture_flame(struct buffer *out, const struct view *view, bool inverted)
{
    struct drawing drawing = {.out = out};
    flame_open(&drawing.flame, view, inverted);
    const struct flame_node *root = &drawing.flame.nodes.items[FLAME_ROOT];
    drawing.compares = root->negative > 0;
    drawing.scale = flame_width(root) > 0 ? (WIDTH - 2 * MARGIN) / (double)flame_width(root) : 0;
    lay_out(&drawing);
    put_header(&drawing);
    VEC_EACH (box, &drawing.boxes)
        put_box(&drawing, *box);
    buffer_puts(out, "</svg>\n");
    VEC_FREE(&drawing.boxes);
    flame_close(&drawing.flame);
}
