sonde_module(report sonde_history)
