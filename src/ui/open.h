/* open.h: a viewer of files and recording folders. Not signal-safe. */
#ifndef SONDE_UI_OPEN_H
#define SONDE_UI_OPEN_H

#include "load/source.h"
#include "ui/viewer.h"

/* Adds what the sources hold to the viewer: a trace, every profile of a recording with its trace,
 * thread dump and snapshots, or else the one profile that they merge into. Each profile gets the
 * one of its name in `bases`, if there are any, as "NAME@base". Appends to `start` the parameters
 * that open the pages on the main thing; `base_option` is the one to name a base with. */
bool viewer_open(struct viewer *viewer, struct source_list sources, struct source_list bases,
                 const char *base_option, const struct source_options *options,
                 struct buffer *start, struct error *err);

#endif
