/* The old names, until every user has the new ones. */
#include "profile/metadata.h"
#define facts metadata
#define facts_write metadata_write
#define facts_read metadata_read
#define facts_free metadata_free
#define facts_ending metadata_ending
#define FACTS_RUNNING METADATA_RUNNING
#define FACTS_EXITED METADATA_EXITED
#define FACTS_SIGNALED METADATA_SIGNALED
#define FACTS_ENDED METADATA_ENDED
#define FACTS_VANISHED METADATA_VANISHED
