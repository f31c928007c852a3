/* The public calls that convert one cell of text to a feature's value, by a model's rules. */
#include "input/input.h"
#include "input/row.h"
#include "model/model.h"

struct pgb_cell_parser {
    pgb_params *params; /* the defaults, so that only the model's rules apply */
    struct pgb_input input;
    struct pgb_columns columns; /* a shallow copy of the model's */
    struct pgb_row_reader reader;
};

pgb_status pgb_cell_parser_create(const pgb_model *model, pgb_cell_parser **parser,
                                  pgb_error *error)
{
    PGB_TRY(PGB_NEW(*parser, 1, error));
    pgb_cell_parser *made = *parser;
    pgb_status status = pgb_params_create(&made->params, error);
    made->input = (struct pgb_input){.params = made->params, .like = &model->columns};
    made->columns = model->columns;
    if (status == PGB_OK)
        status = pgb_row_reader_open(&made->reader, &made->input, &made->columns, error);
    if (status != PGB_OK) {
        pgb_cell_parser_free(made);
        *parser = NULL;
    }
    return status;
}

void pgb_cell_parser_free(pgb_cell_parser *parser)
{
    if (!parser)
        return;
    pgb_row_reader_close(&parser->reader);
    pgb_params_free(parser->params);
    free(parser);
}

int pgb_cell_parser_read(const pgb_cell_parser *parser, size_t feature, const char *text,
                         size_t length, int is_time, float *value)
{
    if (feature >= parser->columns.feature_count)
        return 0;
    const struct pgb_cell_ref ref = {
        .text = pgb_trim(text, length),
        .is_string = !is_time,
        .is_time = is_time,
    };
    const struct pgb_column_use use = {PGB_ROLE_FEATURE, (uint32_t)feature};
    return pgb_try_read_ref(&parser->reader, use, &ref, value);
}
