sonde_module(tables)
