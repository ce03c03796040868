find_library(DEFLATE_LIBRARY deflate REQUIRED)
sonde_module(history sonde_profile ${DEFLATE_LIBRARY})
