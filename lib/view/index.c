/* Scans the labels of a view's base, and makes the view's index of pages from them. */
#include "view/index.h"

#include <inttypes.h>

#include "base/digest.h"
#include "comm/communicator.h"
#include "pagefile/label_sums.h"

enum {
    ARRAY_BUDGET_DIVISOR = 32
};

struct pgb_view pgb_as_view(const struct pgb_pagefile *data)
{
    return data->view ? *data->view : (struct pgb_view){.base = data, .has_part = {true}};
}

pgb_status pgb_open_view_array(struct pgb_row_array *array, uint32_t stride,
                               const struct pgb_params *params, pgb_error *error)
{
    return pgb_row_array_open(array, stride, params->text.scratch,
                              pgb_params_host_budget(params) / ARRAY_BUDGET_DIVISOR, error);
}

pgb_status pgb_require_one_process(const struct pgb_params *params, const char *option,
                                   pgb_error *error)
{
    if (pgb_is_single_rank(params->comm))
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "%s works in a single process; with several, pack the rows and columns that "
                    "each data set is to have",
                    option);
}

static uint32_t new_label_count(const struct pgb_view *view)
{
    return view->labels ? view->labels->stride / sizeof(float) : 1;
}

pgb_status pgb_row_scan_open(struct pgb_row_scan *scan, struct pgb_view view, bool counts_entries,
                             const struct pgb_params *params, pgb_error *error)
{
    const struct pgb_schema *schema = &view.base->schema;
    *scan = (struct pgb_row_scan){.view = view, .cancel = &params->cancel};
    PGB_TRY(PGB_NEW(scan->mask, pgb_feature_mask_bytes(schema), error));
    for (uint32_t feature = 0; counts_entries && feature < schema->columns.feature_count; feature++)
        if (pgb_is_stored_sparse(schema->fields[feature]))
            pgb_add_feature(scan->mask, feature);
    PGB_TRY(PGB_NEW(scan->parts, view.base->max_page_rows, error));
    PGB_TRY(
        PGB_NEW(scan->labels, (size_t)view.base->max_page_rows * new_label_count(&view), error));
    PGB_TRY(PGB_NEW(scan->weights, view.base->max_page_rows, error));
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): pgb_row_scan_close frees the mask. */
    return pgb_page_loader_open(&scan->loader, view.base, scan->mask, 1, error);
}

pgb_status pgb_row_scan_page(struct pgb_row_scan *scan, uint64_t page, pgb_error *error)
{
    const struct pgb_view *view = &scan->view;
    const struct pgb_schema *schema = &view->base->schema;
    const uint64_t first_row = view->base->pages[page].first_row;
    struct pgb_unpacking job;
    PGB_TRY(pgb_check_cancel(scan->cancel, error));
    PGB_TRY(pgb_load_page(&scan->loader, page, &job, error));
    const uint32_t rows = scan->rows = job.page_rows;

    const uint8_t *labels = job.page + pgb_section_offset(schema, rows, PGB_SECTION_LABELS);
    const void *weights = job.page + pgb_section_offset(schema, rows, PGB_SECTION_WEIGHTS);
    const void *members = job.page + pgb_section_offset(schema, rows, PGB_SECTION_GROUPS);
    const void *offsets = job.page + pgb_page_chunks(job.page)[PGB_SPARSE_CHUNK].offset;
    const size_t stride = schema->stride[PGB_SECTION_LABELS];
    for (uint32_t row = 0; row < rows; row++) {
        scan->labels[row] = stride == 1 ? (float)labels[row]
                                        : pgb_mean_label((const float *)(labels + row * stride),
                                                         pgb_label_count(&schema->columns));
        scan->weights[row] =
            schema->stride[PGB_SECTION_WEIGHTS] ? ((const float *)weights)[row] : 1;
    }
    scan->members = schema->stride[PGB_SECTION_GROUPS] ? members : NULL;
    scan->entry_offsets = job.list.has_sparse_rows ? offsets : NULL;

    if (view->labels)
        PGB_TRY(pgb_row_array_read(view->labels, first_row, rows, scan->labels, error));
    const uint32_t targets = new_label_count(view);
    for (size_t row = 0; targets > 1 && row < rows; row++)
        scan->labels[row] = pgb_mean_label(scan->labels + row * targets, targets);
    if (view->weights)
        PGB_TRY(pgb_row_array_read(view->weights, first_row, rows, scan->weights, error));
    return view->parts ? pgb_row_array_read(view->parts, first_row, rows, scan->parts, error)
                       : PGB_OK;
}

void pgb_row_scan_close(struct pgb_row_scan *scan)
{
    pgb_page_loader_close(&scan->loader);
    free(scan->mask);
    free(scan->parts);
    free(scan->labels);
    free(scan->weights);
    *scan = (struct pgb_row_scan){0};
}

/* The host memory that a view shares with its base and with other views. */
static uint64_t shared_bytes(const struct pgb_view *view)
{
    const struct pgb_row_array *arrays[] = {view->parts, view->labels, view->weights};
    uint64_t bytes = pgb_pagefile_held_bytes(view->base) + pgb_file_memory_bytes(&view->base->file);
    for (size_t i = 0; i < PGB_COUNT_OF(arrays); i++)
        if (arrays[i])
            bytes +=
                pgb_file_held_bytes(&arrays[i]->file) + pgb_file_memory_bytes(&arrays[i]->file);
    return bytes;
}

static void mix_digests(struct pgb_pagefile *file)
{
    const struct pgb_view *view = file->view;
    memcpy(file->digests, view->base->digests, sizeof file->digests);
    if (view->labels)
        file->digests[PGB_SECTION_LABELS] = view->labels->digest;
    if (view->weights)
        file->digests[PGB_SECTION_WEIGHTS] = view->weights->digest;
    if (view->parts)
        file->digests[PGB_SECTION_BINS] =
            pgb_hash_bytes(pgb_hash_number(file->digests[PGB_SECTION_BINS], view->parts->digest),
                           view->has_part, sizeof view->has_part);
}

pgb_status pgb_view_start(struct pgb_pagefile *file, const struct pgb_pagefile *like,
                          struct pgb_view view, pgb_error *error)
{
    PGB_TRY(PGB_NEW(file->view, 1, error));
    *file = (struct pgb_pagefile){
        .file = {.name = like->file.name, .descriptor = -1},
        .is_from_folder = like->is_from_folder,
        .schema = like->schema,
        .labels = like->labels,
        .join.dropped_features = like->join.dropped_features,
        .join.held_bytes = view.base->page_count * sizeof *view.base_pages +
                           (view.charged_for_base ? shared_bytes(&view) : 0),
        .view = file->view,
    };
    *file->view = view;
    file->schema.held_bytes = 0;
    pgb_label_sums_store(&(struct pgb_label_sums){0}, &file->labels);
    mix_digests(file);
    return PGB_NEW(file->view->base_pages, view.base->page_count, error);
}

/* Adds the scanned page's rows to a view. */
static pgb_status index_page(struct pgb_pagefile *file, const struct pgb_row_scan *scan,
                             uint64_t page, pgb_error *error)
{
    struct pgb_label_sums sums = {0};
    uint32_t rows = 0;
    uint32_t entries = 0;
    uint32_t group_end = 0;
    float group_weight = 0;
    for (uint32_t row = 0; row < scan->rows; row++) {
        if (!file->view->has_part[scan->parts[row]])
            continue;
        rows++;
        pgb_label_sums_add_row(&sums, scan->labels[row], scan->weights[row]);
        if (scan->entry_offsets) {
            const uint32_t length = scan->entry_offsets[row + 1] - scan->entry_offsets[row];
            file->row_lengths.rows[pgb_length_class(length)]++;
            entries += length;
        }
        if (scan->members && row >= group_end) {
            group_end = row - scan->members[row].place + scan->members[row].group_rows;
            group_weight = scan->weights[row];
            pgb_exact_add(&sums.group_weight_sum, (double)group_weight);
            file->groups++;
        }
        if (scan->members && scan->weights[row] != group_weight)
            return PGB_FAIL(error, PGB_ERROR_DATA,
                            "%s, row %" PRIu64 ": the weight differs from that of the query "
                            "group's first row; a weight belongs to the whole group",
                            file->file.name, scan->view.base->pages[page].first_row + row + 1);
    }
    pgb_label_sums_add(&sums, &file->labels);
    pgb_label_sums_store(&sums, &file->labels);
    return rows > 0 ? pgb_view_add_page(file, page, rows, entries, error) : PGB_OK;
}

pgb_status pgb_index_views(struct pgb_pagefile *files, size_t count,
                           const struct pgb_params *params, pgb_error *error)
{
    struct pgb_row_scan scan;
    pgb_status status = pgb_row_scan_open(&scan, *files->view, true, params, error);
    for (uint64_t page = 0; status == PGB_OK && page < files->view->base->page_count; page++) {
        status = pgb_row_scan_page(&scan, page, error);
        for (size_t i = 0; status == PGB_OK && i < count; i++)
            status = index_page(&files[i], &scan, page, error);
    }
    pgb_row_scan_close(&scan);
    return status;
}
