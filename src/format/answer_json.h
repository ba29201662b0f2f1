/* Building the small JSON documents of plan, whatif and diff. */
#pragma once

#include <errbar/answers.h>
#include <errbar/json_fields.h>

json_object *answer_create(void);
/* Writes the document and frees it. Returns true. */
bool answer_finish(json_object *root, FILE *file);
