/* The table that drives parsing, validation, help and the reference page. */
#ifndef PGB_PARAMS_TABLE_H
#define PGB_PARAMS_TABLE_H

#include "params/params.h"

enum pgb_param_kind {
    PGB_KIND_TEXT,    /* char * */
    PGB_KIND_COUNT,   /* uint64_t */
    PGB_KIND_SIZE,    /* uint64_t, in bytes */
    PGB_KIND_REAL,    /* double */
    PGB_KIND_CHOICE,  /* int */
    PGB_KIND_REALS,   /* struct pgb_reals */
    PGB_KIND_SWITCH,  /* int */
    PGB_KIND_METRICS, /* struct pgb_metric_list */
    PGB_KIND_DEVICE,  /* int */
};

struct pgb_param {
    const char *name;
    size_t offset;
    enum pgb_param_kind kind;
    unsigned jobs;
    const char *default_value;
    const char *help;
    const char *alias;
    double least;
    double most;
    bool above_least;                 /* `least` itself is out of range */
    bool below_most;                  /* and likewise `most` */
    bool may_be_auto;                 /* it also takes "auto": a real is then NaN, and a count 0 */
    bool free_on_resume;              /* training may go on with another value */
    const char *(*choice)(int index); /* NULL past the last */
    const char *form;                 /* what a text names */
};

extern const struct pgb_param pgb_param_table[];
extern const size_t pgb_param_count;

void pgb_describe_values(const struct pgb_param *param, char *text, size_t size);

/* For any kind but text. It stores the value in `field` only if that is good. */
bool pgb_parse_value(const struct pgb_param *param, const char *text, void *field);

struct pgb_value_text {
    char text[1024];
};

/* The one spelling of a parameter's value, which is "" if it has none, or is a size or a device.
 * It may lie in `room`. */
const char *pgb_spell_value(const struct pgb_param *param, const struct pgb_params *params,
                            struct pgb_value_text *room);

#endif
