get_property(lower_layers GLOBAL PROPERTY SONDE_MODULES)
sonde_module(collector ${lower_layers})
