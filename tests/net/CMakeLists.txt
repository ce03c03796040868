sonde_unit_tests(sonde_net)
sonde_test_program(shop programs/shop.cc)
