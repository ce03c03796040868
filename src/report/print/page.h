/* The old names, until every user has the new ones. */
#include "report/print/text_output.h"
