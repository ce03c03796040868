/* editor.h: reads the shell's lines: with editing, history and completion at a terminal, and
 * plainly from anything else. Not signal-safe. */
#ifndef SONDE_CLI_SHELL_EDITOR_H
#define SONDE_CLI_SHELL_EDITOR_H

#include "cli/shell/completion.h"

struct editor;

/* What the vocabulary points at must outlive the editor. */
struct editor *editor_open(const struct vocabulary *vocabulary);

/* The next line, valid until the next call; "" after Ctrl-C, and NULL at the end. */
const char *editor_read(struct editor *editor);

void editor_close(struct editor *editor);

#endif
