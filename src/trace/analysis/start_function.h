#include "trace/file/trace.h"
#define frame_is_scaffolding trace_frame_is_runtime
