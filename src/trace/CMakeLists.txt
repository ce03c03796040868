find_library(DEFLATE_LIBRARY deflate REQUIRED)
sonde_module(trace sonde_profile ${DEFLATE_LIBRARY})
