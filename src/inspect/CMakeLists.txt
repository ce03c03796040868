sonde_module(inspect sonde_wire sonde_symbols)
