sonde_module(wire sonde_tables)
