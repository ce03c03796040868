pkg_check_modules(SYMBOL_LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libdeflate liblzma libzstd)
find_library(IBERTY_LIBRARY iberty REQUIRED)

sonde_module(symbols sonde_profile sonde_unwind PkgConfig::SYMBOL_LIBRARIES ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
