/* Drawing the live view on the terminal that top_terminal.h has opened. */
#pragma once

#include "top_capture.h"
#include "top_table.h"

enum page { PAGE_TABLE, PAGE_REMARKS, PAGE_OUTPUT, PAGE_HELP };

struct display {
    enum page page;
    char *title;
    char *message; /* stands in for the list of keys until one is pressed, or nullptr */
    bool paused;
    guint first_row; /* of the table; drawing moves it to keep the cursor in sight */
};

void display_draw(struct display *display, const struct live_table *table,
                  const struct capture *capture);
/* How many of the table's rows fit. */
int display_rows(void);
