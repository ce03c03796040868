sonde_test_program(web_shop programs/shop.c)
sonde_test_program(web_pulse programs/pulse.c)
