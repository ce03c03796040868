sonde_module(wire)
