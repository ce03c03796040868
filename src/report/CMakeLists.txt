sonde_module(report sonde_profile)
