/* print.h: findings for people and for programs. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_PRINT_H
#define SONDE_REPORT_FINDINGS_PRINT_H

#include "base/json.h"
#include "report/findings/findings.h"
#include "report/print/text_output.h"

struct findings_layout {
    size_t columns;
    size_t lines; /* Tables lose their last rows until all fits. 0 shows every row. */
};

void findings_print(struct text_output *output, const struct findings *findings,
                    struct findings_layout layout);

/* One object, the member `key` or a value of its own, as docs/report.md describes it. */
void findings_put_json(struct json *json, const char *key, const struct findings *findings);

#endif
