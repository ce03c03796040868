/* manual.c: `sonde manual HEADER FOLDER`, with which the build writes FOLDER/man1 and man3. */
#include "base/file.h"
#include "cli/arguments.h"
#include "cli/manual/pages.h"

enum { LARGEST_HEADER = 1 << 20 };

/* Writes the page and empties it. */
static bool save(struct buffer *page, const char *folder, const char *name, int section,
                 struct error *err)
{
    char *path = xasprintf("%s/man%d/%s.%d", folder, section, name, section);
    bool saved = file_replace(path, page->data, page->size, err);
    free(path);
    buffer_free(page);
    return saved;
}

static bool save_all(char *header, const char *folder, struct error *err)
{
    struct buffer page = {0};
    COMMAND_EACH (command) {
        if (command->summary == NULL)
            continue;
        char *name = page_name(command);
        page_put_command(&page, command);
        bool saved = save(&page, folder, name, 1, err);
        free(name);
        if (!saved)
            return false;
    }
    page_put_library(&page, header);
    if (!save(&page, folder, "sonde", 3, err))
        return false;
    page_put_overview(&page);
    return save(&page, folder, "sonde", 1, err);
}

static int run_manual(int argc, char **argv)
{
    struct arguments args;
    if (!arguments_parse(&args, argc, argv, NULL))
        return args.status;
    if (args.count != 2)
        return arguments_reject(&args, "name sonde.h and a folder");
    struct error err;
    struct buffer header = {0};
    bool ok = file_read(args.operands[0], LARGEST_HEADER, &header, &err) &&
              save_all(buffer_text(&header), args.operands[1], &err);
    buffer_free(&header);
    if (!ok)
        say("%s", err.message);
    return ok ? STATUS_OK : STATUS_BAD_INPUT;
}

COMMAND(manual, .usage = "HEADER FOLDER", .run = run_manual)
