sonde_unit_tests(sonde_wire Threads::Threads)
