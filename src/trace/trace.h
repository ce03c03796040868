#include "trace/file/trace.h"
