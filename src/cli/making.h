/* making.h: what a kind of report works with. Private to job.c and kinds.c. */
#ifndef SONDE_CLI_MAKING_H
#define SONDE_CLI_MAKING_H

#include "cli/job.h"
#include "report/print/page.h"

struct making {
    const struct job *job;
    struct view view;
    struct pattern *pattern; /* Or NULL. */
    struct page page;        /* Receives the report. */
};

#endif
