get_property(lower_layers GLOBAL PROPERTY SONDE_MODULES)
sonde_module(report ${lower_layers} m)
