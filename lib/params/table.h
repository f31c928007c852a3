/* The table of parameters, which drives parsing, validation, help and the reference page. */
#ifndef PGB_PARAMS_TABLE_H
#define PGB_PARAMS_TABLE_H

#include "params/params.h"

/* The kinds of parameter, each with the C type that holds its value. */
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

/* Returns the name of choice number `index`, or NULL past the last choice. */
typedef const char *pgb_choice_fn(int index);

struct pgb_param {
    const char *name;
    size_t offset; /* of the field in struct pgb_params */
    enum pgb_param_kind kind;
    unsigned jobs; /* PGB_JOB_* bits */
    const char *default_value;
    const char *help;
    const char *alias;
    double least;
    double most;
    bool has_field;        /* if false, `offset` is unused and the value is in pgb_params.slots */
    bool above_least;      /* `least` itself is out of range */
    bool below_most;       /* `most` itself is out of range */
    bool may_be_auto;      /* "auto" is also accepted; see pgb_params_is_auto */
    bool free_on_resume;   /* the value may change when a run resumes from a checkpoint */
    pgb_choice_fn *choice; /* NULL if the choices come from a pgb_name_list */
    const char *form;      /* for a text parameter, what the text should be, such as "a file" */
};

extern const struct pgb_param pgb_param_table[];
extern const size_t pgb_param_count;

/* The choices of a parameter, where a higher layer defines them, as it does the objectives' names.
 * api/params.c has an array of these that ends with a zeroed entry. */
struct pgb_name_list {
    const char *param;
    pgb_choice_fn *choice;
};

/* Returns the function that names a parameter's choices, or NULL if the parameter has none. */
pgb_choice_fn *pgb_param_choices(const struct pgb_param *param, const struct pgb_name_list *lists);

/* Returns the index of the choice called `name`, or -1 if there is none. */
int pgb_find_choice(pgb_choice_fn *choice, const char *name);

/* Returns the row with exactly this name, or NULL if there is none. */
const struct pgb_param *pgb_param_named(const char *name);

/* Returns where in `params` the parameter's value is stored. */
void *pgb_param_value(const struct pgb_param *param, const struct pgb_params *params);

struct pgb_value_text {
    char text[1024];
};

/* Returns a parameter's value as canonical text, which may be stored in `buffer`. The text is empty
 * for an unset parameter, a size or a device. Checkpoints store it, so it must not change. */
const char *pgb_format_value(const struct pgb_param *param, const struct pgb_params *params,
                             struct pgb_value_text *buffer);

#endif
