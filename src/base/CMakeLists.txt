sonde_module(base m Threads::Threads)
