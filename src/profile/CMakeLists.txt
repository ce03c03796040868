sonde_module(profile sonde_base)
