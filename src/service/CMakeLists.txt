sonde_module(service sonde_collector sonde_ui)
