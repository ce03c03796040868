/* As many functions as a large C++ program has. */
__asm__(".macro function\n"
        ".type filler\\@, @function\n"
        "filler\\@: nop\n"
        ".size filler\\@, . - filler\\@\n"
        ".endm\n"
        ".pushsection .text\n"
        ".rept 150000\n"
        "function\n"
        ".endr\n"
        ".popsection\n");
