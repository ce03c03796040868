sonde_module(unwind sonde_arch)
