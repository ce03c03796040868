sonde_module(settings sonde_wire sonde_profile)
