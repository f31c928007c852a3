/* Host side of TreeSHAP (see math/shapley.h): quadrature points, expected values and the bias. */
#include "math/shapley.h"

#include "objective/objective.h"
#include "predict/predictor.h"

float pgb_right_fraction(const struct pgb_model *model, const struct pgb_tree *tree, uint32_t node)
{
    const uint32_t child = model->nodes[tree->root + node].left;
    const double left = pgb_at_least(pgb_node_cover(model, tree, child), 0);
    const double right = pgb_at_least(pgb_node_cover(model, tree, child + 1), 0);
    return left + right > 0 ? (float)(right / (left + right)) : 0.5F;
}

struct tree_summary {
    double *reach; /* by depth, the fraction of training rows at each node of the current path */
    size_t capacity;
    uint32_t depth;
    double largest_leaves; /* sum over trees of the largest absolute leaf value */
};

static pgb_status summarize_tree(struct tree_summary *summary, const struct pgb_model *model,
                                 const struct pgb_tree *tree, double *expected_leaf,
                                 pgb_error *error)
{
    const struct pgb_node *nodes = model->nodes + tree->root;
    struct pgb_preorder position = {0};
    double largest = 0;
    do {
        PGB_TRY(pgb_grow(&summary->reach, &summary->capacity, (size_t)position.depth + 1,
                         sizeof(double), error));
        double *reach = &summary->reach[position.depth];
        *reach = 1;
        if (position.depth > 0) {
            const uint32_t parent = model->stats[tree->root + position.node].parent;
            const double right = pgb_right_fraction(model, tree, parent);
            *reach = reach[-1] * (position.node == nodes[parent].left ? 1 - right : right);
        }
        if (!nodes[position.node].left) {
            *expected_leaf += *reach * nodes[position.node].value;
            largest = fmax(largest, fabsf(nodes[position.node].value));
            summary->depth = (uint32_t)pgb_max(summary->depth, position.depth);
        }
    } while (pgb_preorder_next(&position, model, tree));
    summary->largest_leaves += largest;
    return PGB_OK;
}

pgb_status pgb_prepare_shap(struct pgb_predictor *predictor, pgb_error *error)
{
    const struct pgb_model *model = predictor->model;
    struct pgb_forest *forest = &predictor->forest;
    struct tree_summary summary = {0};
    pgb_status status = PGB_NEW(predictor->expected_leaves, forest->objective.outputs, error);
    for (size_t number = 0; status == PGB_OK && number < forest->tree_count; number++) {
        const struct pgb_tree *tree = &model->trees[predictor->first_tree + number];
        status =
            summarize_tree(&summary, model, tree, &predictor->expected_leaves[tree->output], error);
    }
    free(summary.reach);

    int exponent = 0;
    frexp(fmax(summary.largest_leaves, 0x1p-64), &exponent);
    const uint64_t path_features = pgb_min(summary.depth, forest->feature_count);
    forest->explainer = (struct pgb_explainer){
        .passes = (uint32_t)pgb_divide_up(pgb_divide_up(path_features, 2), PGB_PASS_POINTS),
        .depth = summary.depth,
        .interactions = predictor->output == PGB_PREDICT_INTERACTIONS,
        .scale = ldexpf(1, PGB_CONTRIBUTION_BITS - exponent),
    };
    return status;
}

/* Returns the Legendre polynomial of `degree` at x, and stores its derivative in `*slope`. */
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

/* Returns one pass's Gauss-Legendre quadrature points: roots of the Legendre polynomial, found by
 * Newton's method and mapped to (0, 1). */
static struct pgb_quadrature quadrature_points(uint32_t pass, uint32_t passes)
{
    enum {
        NEWTON_STEPS = 6
    };
    const uint32_t count = passes * PGB_PASS_POINTS;
    struct pgb_quadrature points;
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

void pgb_upload_shap_points(const struct pgb_predictor *predictor)
{
    const struct pgb_explainer *explainer = &predictor->forest.explainer;
    for (uint32_t pass = 0; pass < explainer->passes; pass++) {
        const struct pgb_quadrature points = quadrature_points(pass, explainer->passes);
        pgb_device_send(predictor->backend, (void *)(explainer->points + pass), &points,
                        sizeof points);
    }
}

static float bias_of(const struct pgb_predictor *predictor, const float *base_margins,
                     uint32_t output)
{
    const struct pgb_model *model = predictor->model;
    const float base = base_margins
                           ? base_margins[output]
                           : pgb_base_margin(model->objective.id, model->base_scores[output]);
    return (float)(base + predictor->expected_leaves[output]);
}

void pgb_postprocess_shap(const struct pgb_predictor *predictor, const float *results,
                          const float *base_margins, float *predictions)
{
    const struct pgb_model *model = predictor->model;
    const uint32_t *features = predictor->feature_of_slot;
    const size_t bias = model->columns.feature_count;
    for (uint32_t output = 0; output < model->objective.outputs;
         output++, predictions += bias + 1) {
        memset(predictions, 0, bias * sizeof *predictions);
        for (uint32_t slot = 0; slot < predictor->forest.feature_count; slot++)
            predictions[features ? features[slot] : slot] = *results++;
        predictions[bias] = bias_of(predictor, base_margins, output);
    }
}

/* Each output gets a symmetric matrix, with a row and a column for each feature and for the bias. A
 * pair's two cells share its interaction, and the diagonal makes each row add up to a SHAP value.
 */
void pgb_postprocess_interactions(const struct pgb_predictor *predictor, const float *results,
                                  const float *base_margins, float *predictions)
{
    const uint32_t *features = predictor->feature_of_slot;
    const uint32_t slots = predictor->forest.feature_count;
    const size_t side = (size_t)predictor->model->columns.feature_count + 1;
    memset(predictions, 0, predictor->width * sizeof *predictions);
    for (uint32_t output = 0; output < predictor->forest.objective.outputs; output++) {
        for (uint32_t slot = 0; slot < slots; slot++) {
            const size_t feature = features ? features[slot] : slot;
            float *row = predictions + feature * side;
            double own = results[pgb_pair_index(slot, slot)];
            for (uint32_t other = 0; other < slots; other++) {
                const float half = other == slot ? 0 : results[pgb_pair_index(slot, other)] / 2;
                row[features ? features[other] : other] = half;
                own -= half;
            }
            row[feature] = (float)own;
        }
        predictions[side * side - 1] = bias_of(predictor, base_margins, output);
        predictions += side * side;
        results += pgb_pair_index(slots, 0);
    }
}
