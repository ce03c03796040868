sonde_unit_tests(sonde_unwind)

sonde_test_program(libc_member programs/member.c)
