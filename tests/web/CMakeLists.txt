sonde_test_program(web_shop programs/shop.c)
