#include "cli.h"

int record_main(int argc, char **argv)
{
    argp_parse(&(struct argp){0}, argc, argv, 0, NULL, NULL);
    say_note(NOTE_WARNING, "recording is not built yet");
    return EXIT_OWN_FAILURE;
}
