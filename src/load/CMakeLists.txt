sonde_module(load sonde_http sonde_symbols sonde_history)
