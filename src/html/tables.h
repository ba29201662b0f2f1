/* The page's data, as JSON. */
#pragma once

#include <errbar/format.h>
#include <errbar/json_fields.h>

/* A tree and its samples, as the ProfileData of model.js. */
json_object *tables_json(const struct tree *tree);
