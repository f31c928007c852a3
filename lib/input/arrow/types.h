/* What Arrow's format strings mean, and how its arrays hold each type. */
#ifndef PGB_INPUT_ARROW_TYPES_H
#define PGB_INPUT_ARROW_TYPES_H

#include "input/arrow/abi.h"
#include "input/typed/vector.h"

/* Sets the type, stride and scale. False for a type that cannot be read. */
bool pgb_arrow_type(const char *format, struct pgb_vector *vector);

/* For a refusal: "lists", or "structs". */
const char *pgb_arrow_type_name(const char *format);

/* Points a vector that has its type at an array, from its row `first_row`. False if the array has
 * not the buffers that the type needs, or not `rows` rows from there. */
bool pgb_arrow_attach(struct pgb_vector *vector, const struct ArrowArray *array, int64_t first_row,
                      int64_t rows);

#endif
