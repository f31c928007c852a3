/* The parts of SHAP values that are the same for every row. math/shapley.h has the method. */
#include "math/shapley.h"

#include "model/objective.h"
#include "predict/predictor.h"

/* Of the training rows at a split, by their hessians. */
float pgb_share_to_right(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node)
{
    const struct pgb_node_stats *children =
        &model->stats[tree->root + model->nodes[tree->root + node].left];
    const double left = pgb_at_least(children[0].hessian, 0);
    const double right = pgb_at_least(children[1].hessian, 0);
    return left + right > 0 ? (float)(right / (left + right)) : 0.5F;
}

struct survey {
    double *reach; /* the share of training rows at each node of the path */
    size_t capacity;
    uint32_t depth;
    double largest_leaves; /* summed over the trees */
};

static pgb_status survey_tree(struct survey *survey, const struct pgb_model *model,
                              const struct pgb_tree *tree, double *expected_leaf, pgb_error *error)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    struct pgb_tour tour = {0};
    double largest = 0;
    do {
        PGB_TRY(pgb_grow(&survey->reach, &survey->capacity, (size_t)tour.depth + 1, sizeof(double),
                         error));
        double *reach = &survey->reach[tour.depth];
        *reach = 1;
        if (tour.depth > 0) {
            const uint32_t parent = model->stats[tree->root + tour.node].parent;
            const double right = pgb_share_to_right(model, tree, parent);
            *reach = reach[-1] * (tour.node == nodes[parent].left ? 1 - right : right);
        }
        if (!nodes[tour.node].left) {
            *expected_leaf += *reach * nodes[tour.node].value;
            largest = fmax(largest, fabsf(nodes[tour.node].value));
            survey->depth = (uint32_t)pgb_max(survey->depth, tour.depth);
        }
    } while (pgb_tour_advance(&tour, model, tree));
    survey->largest_leaves += largest;
    return PGB_OK;
}

pgb_status pgb_prepare_explainer(struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_forest *forest = &predictor->forest;
    struct survey survey = {0};
    pgb_status status = PGB_NEW(predictor->expected_leaves, forest->task.outputs, error);
    for (size_t number = 0; status == PGB_OK && number < forest->tree_count; number++) {
        const struct pgb_tree *tree = &model->trees[predictor->first_tree + number];
        status =
            survey_tree(&survey, model, tree, &predictor->expected_leaves[tree->output], error);
    }
    free(survey.reach);

    int exponent = 0;
    frexp(fmax(survey.largest_leaves, 0x1p-64), &exponent);
    const uint64_t path_features = pgb_min(survey.depth, forest->feature_count);
    forest->explainer = (struct pgb_explainer){
        .passes = (uint32_t)pgb_divide_up(pgb_divide_up(path_features, 2), PGB_PASS_POINTS),
        .depth = survey.depth,
        .scale = ldexpf(1, PGB_CONTRIBUTION_BITS - exponent),
    };
    return status;
}

/* The Legendre polynomial of `degree` at x, and its slope there. */
static double legendre(uint32_t degree, double x, double *slope)
{
    double value = 1;
    double lower = 0;
    for (uint32_t n = 1; n <= degree; n++) {
        const double higher = ((2.0 * n - 1) * x * value - (n - 1.0) * lower) / n;
        lower = value;
        value = higher;
    }
    *slope = degree * (x * value - lower) / (x * x - 1);
    return value;
}

/* Gauss-Legendre points are that polynomial's roots, found by Newton's method and moved to (0, 1).
 */
static struct pgb_points points_of(uint32_t pass, uint32_t passes)
{
    enum {
        NEWTON_STEPS = 6
    };
    const uint32_t count = passes * PGB_PASS_POINTS;
    struct pgb_points points;
    for (uint32_t point = 0; point < PGB_PASS_POINTS; point++) {
        double x = cos(M_PI * (pass * PGB_PASS_POINTS + point + 0.75) / (count + 0.5));
        double slope = 0;
        for (int step = 0; step < NEWTON_STEPS; step++) {
            const double value = legendre(count, x, &slope);
            x -= value / slope;
        }
        points.known.at[point] = (float)((1 + x) / 2);
        points.unknown.at[point] = (float)((1 - x) / 2);
        points.weight.at[point] = (float)(1 / ((1 - x * x) * slope * slope));
    }
    return points;
}

void pgb_send_points(const struct pgb_predictor *predictor)
{
    const struct pgb_explainer *explainer = &predictor->forest.explainer;
    for (uint32_t pass = 0; pass < explainer->passes; pass++) {
        const struct pgb_points points = points_of(pass, explainer->passes);
        pgb_device_send(predictor->backend, (void *)(explainer->points + pass), &points,
                        sizeof points);
    }
}

void pgb_finish_contributions(const struct pgb_predictor *predictor, const float *results,
                              const float *base_margins, float *predictions)
{
    const struct pgb_model *model = predictor->model;
    const uint32_t *features = predictor->feature_of_slot;
    const size_t bias = model->columns.feature_count;
    for (uint32_t output = 0; output < model->task.outputs; output++, predictions += bias + 1) {
        memset(predictions, 0, bias * sizeof *predictions);
        for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
            predictions[features ? features[slot] : slot] = *results++;
        const float base = base_margins
                               ? base_margins[output]
                               : pgb_base_margin(model->task.objective, model->base_scores[output]);
        predictions[bias] = (float)(base + predictor->expected_leaves[output]);
    }
}
