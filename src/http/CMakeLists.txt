pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

sonde_module(http sonde_base PkgConfig::MICROHTTPD ${CMAKE_DL_LIBS})
