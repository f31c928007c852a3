/* The public call that names a model's classes. */
#include "api/packer.h"
#include "base/number.h"
#include "model/model.h"
#include "model/objective.h"
#include "pagefile/schema.h"

static pgb_status list_names(struct pgb_levels *levels, const char *const *names, size_t count,
                             pgb_error *error)
{
    levels->numeric = true;
    for (size_t number = 0; number < count; number++) {
        const char *name = names[number];
        PGB_TRY(pgb_check_name(name, "class", number, error));
        double value = 0;
        levels->numeric &= pgb_parse_double(name, strlen(name), &value) && isfinite(value);
        PGB_TRY(pgb_levels_add(levels, name, strlen(name), error));
    }
    for (size_t number = 1; number < count; number++)
        if (pgb_compare_levels(names[number - 1], names[number], levels->numeric) >= 0)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "class %zu is out of order; sort the names, as numbers if all are and "
                            "otherwise by their bytes, and give each once",
                            number);
    return PGB_OK;
}

pgb_status pgb_model_set_classes(pgb_model *model, const char *const *names, size_t count,
                                 pgb_error *error)
{
    const uint32_t classes = pgb_class_count(&model->task);
    if (count != classes)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "the model has %u classes, not %zu; give a name for each", classes, count);
    struct pgb_levels levels = {0};
    const pgb_status status = list_names(&levels, names, count, error);
    if (status != PGB_OK) {
        pgb_levels_close(&levels);
        return status;
    }
    struct pgb_column *label = &model->columns.label;
    pgb_levels_close(&label->levels);
    label->levels = levels;
    label->categorical = count > 0;
    return PGB_OK;
}
