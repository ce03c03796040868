pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

get_property(lower_layers GLOBAL PROPERTY SONDE_MODULES)
sonde_module(net ${lower_layers} PkgConfig::MICROHTTPD ${CMAKE_DL_LIBS})
include(web/Assets.cmake)
