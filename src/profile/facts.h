/* The old names, until every user has the new ones. */
#include "profile/metadata.h"
