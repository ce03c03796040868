/* Loaded by attached.c after Sonde has attached. */
void in_plugin(void (*work)(void));

void in_plugin(void (*work)(void))
{
    work();
    __asm__ volatile("");
}
