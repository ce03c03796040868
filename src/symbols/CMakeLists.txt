pkg_check_modules(SYMBOL_LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libdeflate liblzma libzstd)
# Only its headers: it is loaded on first use.
pkg_check_modules(CAPSTONE REQUIRED capstone>=4)
find_library(IBERTY_LIBRARY iberty REQUIRED)

sonde_module(symbols sonde_profile sonde_unwind PkgConfig::SYMBOL_LIBRARIES ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
