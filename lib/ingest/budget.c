/* Keeps packing within the budgets, and spends what is spare on speed.
 *
 * For a dense table, the estimate of what is needed assumes that every feature uses max_bin bins,
 * so too small a budget is refused at the first batch. Memory that depends on the data is checked
 * once it is known: the categories, a sparse table's cuts, the longest query group, and scratch
 * files that are in memory. Of the spare memory, up to a quarter goes to larger blocks and a GPU's
 * context, half of the rest holds rows, and a file reader has the remainder. */
#include "base/number.h"
#include "ingest/binner.h"
#include "ingest/csc.h"
#include "ingest/pack.h"
#include "pagefile/writer.h"

enum {
    /* An allowance for a feature's name, and for a reader's state for its column. */
    NAMED_FEATURE_BYTES = 256,
    /* The least memory to reserve for the steps after the last row. The reader uses it until then,
     * and needs this much to decompress zstd at its default level. */
    LEAST_FINISHING_BYTES = 11 << 18,
    THREAD_BYTES = 1 << 18,
    /* The values in a block. Each block costs a few hand-overs between threads, or launches. */
    LEAST_BLOCK_CELLS = 1 << 18,
    HOST_BLOCK_CELLS = 1 << 22,
    GPU_BLOCK_CELLS = 1 << 24,
    /* A thread bins this many values in about the time that a GPU takes to start. */
    THREAD_CELLS = 1 << 24,
    /* Files are read again only if this many readings can sample all the features. */
    MOST_SAMPLING_SCANS = 4,
};

#define READER_BYTES (64 * PGB_MIB)   /* a file reader has at least this before rows get any */
#define CONTEXT_BYTES (256 * PGB_MIB) /* the host memory that a CUDA context may take */

static uint64_t excess(uint64_t bytes, uint64_t over)
{
    return bytes - pgb_min(bytes, over);
}

/* Returns the setup of the dense values, without their shares of memory. */
static struct pgb_dense_setup dense_setup(const struct pgb_packing *packing, uint64_t block_cells)
{
    const struct pgb_columns *columns = &packing->pagefile->schema.columns;
    const uint64_t most_rows = packing->expected_rows ? packing->expected_rows : UINT64_MAX;
    return (struct pgb_dense_setup){
        .params = packing->params,
        .cpu = packing->cpu,
        .backend = packing->gpu ? packing->gpu : packing->cpu,
        .is_on_gpu = packing->is_on_gpu,
        .is_in_place = packing->is_in_place,
        .features = columns->feature_count,
        .block_rows = pgb_dense_block_rows(columns->feature_count, block_cells, most_rows),
        .is_weighted = pgb_columns_have_weight(columns),
        .rules = {&packing->spool.sentinels, columns->absent_is_zero, packing->level_order.features,
                  packing->level_order.feature_count},
    };
}

static uint64_t least_dense_bytes(const struct pgb_packing *packing)
{
    struct pgb_dense_setup setup = dense_setup(packing, LEAST_BLOCK_CELLS);
    setup.backend = setup.cpu;
    return packing->sparse ? 0 : pgb_dense_host_bytes(&setup);
}

/* The memory for finding one feature's cuts. */
static uint64_t sketch_bytes(const struct pgb_packing *packing)
{
    const uint32_t max_bin = packing->pagefile->schema.max_bin;
    return packing->sparse ? pgb_sparse_cuts_thread_bytes(max_bin) : pgb_sketch_bytes(max_bin);
}

static uint64_t schema_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t features = schema->columns.feature_count;
    if (packing->sparse)
        return pgb_schema_bytes(schema);
    return features * NAMED_FEATURE_BYTES +
           pgb_max(features * schema->max_bin * sizeof(float), pgb_schema_bytes(schema));
}

/* The smallest possible page, which must hold one row and the longest query group. */
static uint64_t least_page_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t cell_bytes = schema->max_bin > PGB_BYTE_VALUES ? sizeof(uint32_t) : 1;
    const uint64_t widest_row_bytes =
        packing->sparse ? 0 : schema->columns.feature_count * cell_bytes + 16;
    return pgb_max(
        widest_row_bytes,
        pgb_max_page_bytes(packing->pagefile, pgb_max(packing->summary.most_group_rows, 1)));
}

/* The peak memory of the steps that follow the last row, not counting a sketch. */
static uint64_t finishing_bytes(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t page_bytes =
        pgb_max(pgb_pack_page_bytes(packing->params, budget_bytes), least_page_bytes(packing));
    const uint64_t columns = packing->sparse ? schema->column_count : schema->columns.feature_count;
    const uint64_t writing_bytes =
        pgb_writer_bytes(page_bytes, columns) + pgb_binning_bytes(schema, packing->sparse);
    /* Writing the file's header needs no more memory than the schema does. */
    return pgb_max(pgb_max(packing->sparse ? pgb_csc_bytes(&schema->columns) : 0, writing_bytes),
                   pgb_max(schema_bytes(packing), LEAST_FINISHING_BYTES));
}

/* The memory used by scratch files if the scratch folder is in memory: the rows, and also the pages
 * if they go to scratch, in which case `pagefile->file` is already open. */
static uint64_t scratch_memory_bytes(const struct pgb_packing *packing)
{
    const struct pgb_spool *spool = &packing->spool;
    const struct pgb_narrow_file *narrow = &packing->dense.narrow;
    const struct pgb_pagefile *pagefile = packing->pagefile;
    if (!packing->budget.scratch_in_memory)
        return 0;
    /* The texts of overflowing categories are copied to partitions as they are counted. */
    uint64_t text_bytes = 0;
    for (size_t i = 0; i < packing->overflow_count; i++)
        text_bytes += packing->overflows[i].texts.spool.bytes / 4 * 9;
    return text_bytes + pgb_spool_scratch_bytes(spool) + pagefile->kept.stored_bytes +
           excess(narrow->bytes, pgb_file_memory_capacity(&narrow->file)) +
           (pagefile->file.name ? pgb_max_page_bytes(pagefile, spool->rows) : 0);
}

/* The peak memory of packing with one thread. It counts a second copy of the schema where the
 * reader keeps its columns or there is training data to match; neither is larger than the schema.
 */
static uint64_t bytes_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const bool sparse = packing->sparse;
    const uint64_t copies =
        sparse && !packing->like && !pgb_columns_have_gaps(&packing->pagefile->schema.columns) ? 1
                                                                                               : 2;
    return PGB_INPUT_BYTES + pgb_kept_writer_bytes(packing->pagefile->kept.column_count) +
           pgb_summary_bytes() + pgb_packing_team_bytes(packing) + copies * schema_bytes(packing) +
           pgb_spool_bytes(&packing->pagefile->schema.columns, sparse) +
           least_dense_bytes(packing) + sketch_bytes(packing) +
           finishing_bytes(packing, budget_bytes) + scratch_memory_bytes(packing);
}

/* Returns a budget that is sure to work. Of the memory that seems spare at the first row, a quarter
 * is spent on speed and never returned. So a need that shows only later takes a third more. */
static uint64_t budget_needed(const struct pgb_packing *packing, uint64_t budget_bytes)
{
    const struct pgb_pack_budget *budget = &packing->budget;
    const uint64_t unforeseen = budget->needed_bytes - budget->first_needed_bytes;
    const bool has_extra = budget_bytes > budget->first_needed_bytes + READER_BYTES;
    return bytes_needed(packing, budget_bytes) + (has_extra ? unforeseen / 3 : 0);
}

static pgb_status refuse_budget(const struct pgb_packing *packing, pgb_error *error)
{
    if (scratch_memory_bytes(packing) > 0)
        return PGB_FAIL(error, PGB_ERROR_MEMORY,
                        "a host budget of %s is too small, because the scratch folder %s is in "
                        "memory, and the first %" PRIu64 " rows take %s there; " PGB_SCRATCH_REMEDY,
                        pgb_size_text(packing->budget.total_bytes).text,
                        pgb_scratch_folder(packing->params->text.scratch), packing->spool.rows,
                        pgb_size_text(scratch_memory_bytes(packing)).text);
    /* Iterate to the smallest budget that works. The default page size grows with the budget, so
     * the need grows too, but more slowly. */
    uint64_t least = packing->budget.total_bytes;
    while (budget_needed(packing, least) > least)
        least = pgb_round_up(budget_needed(packing, least), 64 * PGB_KIB);
    const bool cuts_counted = !packing->sparse || (packing->like && !pgb_is_model(packing->like)) ||
                              packing->spool.rows > 0;
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a host budget of %s is too small to pack %u features; %s @{host_memory=%s}%s",
                    pgb_size_text(packing->budget.total_bytes).text,
                    packing->pagefile->schema.columns.feature_count,
                    cuts_counted ? "the smallest that works is" : "without their cuts, they need",
                    pgb_size_text(least).text,
                    packing->params->page_size > PGB_SCRATCH_PAGE_BYTES
                        ? ", or less with a smaller @{page_size}"
                        : "");
}

/* The memory that the training data's pages take, while a validation set is packed. */
static uint64_t like_bytes(const struct pgb_packing *packing)
{
    return packing->like ? pgb_pagefile_in_memory_bytes(&packing->like->pagefile) : 0;
}

/* The memory that is not needed, taken for speed, or held by the training data. */
static uint64_t spare_bytes(const struct pgb_packing *packing)
{
    const struct pgb_pack_budget *budget = &packing->budget;
    return excess(budget->total_bytes,
                  budget->needed_bytes + budget->extra_bytes + like_bytes(packing));
}

static uint64_t set_aside_bytes(const struct pgb_packing *packing)
{
    return pgb_spool_measure(&packing->spool, pgb_file_memory_capacity) +
           packing->budget.value_bytes;
}

/* Files that are read again have no values to spill. Their memory is kept for sampling the features
 * and writing pages, which happen while the reader is at work, so only a part of it is given up. */
static pgb_status spill(struct pgb_packing *packing, uint64_t kept_value_bytes, pgb_error *error)
{
    struct pgb_pack_budget *budget = &packing->budget;
    if (packing->like)
        PGB_TRY(pgb_pagefile_spill(&packing->like->pagefile, error));
    if (pgb_dense_rereads_files(&packing->dense)) {
        budget->value_bytes =
            pgb_min(budget->value_bytes, pgb_max(kept_value_bytes, budget->finishing_bytes));
    } else {
        budget->value_bytes = packing->dense.setup.host_bytes = 0;
        packing->dense.setup.reread = NULL;
        PGB_TRY(pgb_file_spill(&packing->dense.narrow.file, error));
    }
    return pgb_spool_spill(&packing->spool, error);
}

/* With less memory for samples, files are read more often, so it is given up a third at a time. */
pgb_status pgb_packing_make_room(struct pgb_packing *packing, pgb_error *error)
{
    return spill(packing, packing->budget.value_bytes / 3 * 2, error);
}

pgb_status pgb_packing_check_budget(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_pack_budget *budget = &packing->budget;
    budget->needed_bytes =
        pgb_max(budget->needed_bytes, bytes_needed(packing, budget->total_bytes));
    budget->finishing_bytes = finishing_bytes(packing, budget->total_bytes);
    if (packing->spool.rows == 0)
        budget->first_needed_bytes = budget->needed_bytes;
    const uint64_t fixed_bytes = budget->needed_bytes + budget->extra_bytes;
    if (fixed_bytes > budget->total_bytes)
        return refuse_budget(packing, error);
    if (fixed_bytes + set_aside_bytes(packing) + like_bytes(packing) > budget->total_bytes)
        return spill(packing, 0, error);
    return PGB_OK;
}

/* A reader may also use what is reserved for the steps after the last row. */
uint64_t pgb_packing_reader_bytes(const struct pgb_packing *packing)
{
    if (packing->spool.rows == 0)
        return excess(pgb_params_host_budget(packing->params), like_bytes(packing));
    return excess(spare_bytes(packing) + packing->budget.finishing_bytes, set_aside_bytes(packing));
}

/* Returns the page size. Pages are made on a GPU that holds the rows, so they must fit there too.
 */
static uint64_t choose_page_bytes(const struct pgb_packing *packing)
{
    const uint64_t bytes = pgb_pack_page_bytes(packing->params, packing->budget.total_bytes);
    return packing->is_on_gpu && !packing->params->page_size
               ? pgb_min(bytes, packing->budget.gpu_bytes / 8)
               : bytes;
}

/* The GPU memory for the larger of the steps that follow the last row. */
static uint64_t gpu_finishing_bytes(const struct pgb_packing *packing)
{
    const struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t page_bytes = pgb_max(choose_page_bytes(packing), least_page_bytes(packing));
    const uint64_t weights_bytes = pgb_columns_have_weight(&schema->columns) ? 2 * PGB_MIB : 0;
    return pgb_max(sketch_bytes(packing) + weights_bytes,
                   pgb_binner_gpu_bytes(schema, page_bytes) + schema_bytes(packing));
}

static uint64_t least_gpu_bytes(const struct pgb_packing *packing)
{
    const struct pgb_dense_setup setup = dense_setup(packing, LEAST_BLOCK_CELLS);
    return pgb_dense_gpu_bytes(&setup) + gpu_finishing_bytes(packing);
}

static pgb_status refuse_gpu_budget(const struct pgb_packing *packing, uint64_t least_bytes,
                                    pgb_error *error)
{
    return PGB_FAIL(error, PGB_ERROR_MEMORY,
                    "a GPU budget of %s is too small to pack %u features; give @{gpu_memory=%s}",
                    pgb_size_text(packing->budget.gpu_bytes).text,
                    packing->pagefile->schema.columns.feature_count,
                    pgb_size_text(2 * least_bytes).text);
}

/* Rows on the host are binned on a GPU if one is named or they are many, and both budgets have
 * plenty of room. Processes may share a GPU, so theirs stay on the CPU. */
static bool wants_gpu(const struct pgb_packing *packing, const struct pgb_batch *first)
{
    const struct pgb_params *params = packing->params;
    const double rows = first->fraction_read > 0
                            ? (double)first->rows / first->fraction_read
                            : (double)pgb_max(packing->expected_rows, first->rows);
    const double cells = rows * packing->pagefile->schema.columns.feature_count;
    return !packing->sparse && pgb_is_single_rank(params->comm) &&
           excess(spare_bytes(packing), packing->budget.reader_bytes) / 4 >=
               CONTEXT_BYTES + 2 * least_dense_bytes(packing) &&
           (params->device >= 0 || cells >= (double)THREAD_CELLS * pgb_params_threads(params));
}

static pgb_status choose_gpu(struct pgb_packing *packing, const struct pgb_batch *first,
                             pgb_error *error)
{
    if (!packing->is_on_gpu && wants_gpu(packing, first))
        packing->gpu = pgb_device_try_gpu(packing->params);
    if (!packing->gpu)
        return PGB_OK;
    struct pgb_pack_budget *budget = &packing->budget;
    const struct pgb_device_list list = pgb_list_devices(packing->params);
    const struct pgb_params own =
        packing->is_on_gpu ? *packing->params : pgb_params_for_device(packing->params, &list, 0);
    budget->gpu_bytes = pgb_min(pgb_device_budget(packing->gpu, &own), packing->gpu->free_bytes);
    const uint64_t least_bytes = least_gpu_bytes(packing);
    if (packing->is_on_gpu)
        return least_bytes <= budget->gpu_bytes ? PGB_OK
                                                : refuse_gpu_budget(packing, least_bytes, error);
    budget->extra_bytes = CONTEXT_BYTES;
    if (4 * least_bytes > budget->gpu_bytes) {
        pgb_device_close(packing->gpu);
        packing->gpu = NULL;
    }
    return PGB_OK;
}

/* Returns the setup with the largest blocks that are worth their memory. */
static struct pgb_dense_setup choose_blocks(struct pgb_packing *packing)
{
    struct pgb_pack_budget *budget = &packing->budget;
    const uint64_t spare = spare_bytes(packing) + budget->extra_bytes;
    const uint64_t host_room = least_dense_bytes(packing) +
                               excess(excess(spare, budget->reader_bytes) / 4, budget->extra_bytes);
    uint64_t cells = packing->is_on_gpu ? GPU_BLOCK_CELLS : HOST_BLOCK_CELLS;
    struct pgb_dense_setup setup = dense_setup(packing, cells);
    while (cells > LEAST_BLOCK_CELLS &&
           (pgb_dense_host_bytes(&setup) > host_room ||
            (packing->gpu &&
             4 * pgb_dense_gpu_bytes(&setup) > budget->gpu_bytes - gpu_finishing_bytes(packing))))
        setup = dense_setup(packing, cells /= 2);
    budget->extra_bytes += excess(pgb_dense_host_bytes(&setup), least_dense_bytes(packing));
    if (packing->gpu)
        setup.gpu_bytes =
            (budget->gpu_bytes - pgb_dense_gpu_bytes(&setup) - gpu_finishing_bytes(packing)) / 2;
    return setup;
}

/* The memory that optional uses leave alone, because other validation sets may hold pages in it. */
static uint64_t other_sets_bytes(const struct pgb_packing *packing)
{
    return packing->like && !pgb_is_model(packing->like) ? packing->budget.total_bytes / 8 : 0;
}

/* Returns the memory in which rows may wait. */
static uint64_t row_memory_bytes(const struct pgb_packing *packing)
{
    const uint64_t kept =
        other_sets_bytes(packing) + (packing->is_from_memory ? 0 : packing->budget.reader_bytes);
    return excess(spare_bytes(packing), kept) / 2;
}

/* On a tmpfs, a spill would need the memory twice, so rows go straight to scratch there. */
static uint64_t unless_tmpfs(const struct pgb_packing *packing, uint64_t bytes)
{
    return packing->budget.scratch_in_memory ? 0 : bytes;
}

static pgb_status open_dense_storage(struct pgb_packing *packing, pgb_error *error)
{
    const struct pgb_columns *columns = &packing->pagefile->schema.columns;
    struct pgb_pack_budget *budget = &packing->budget;
    struct pgb_dense_setup setup = choose_blocks(packing);
    /* Labels and values divide the memory by their bytes in a row, counting one for a value. */
    const uint64_t bytes = row_memory_bytes(packing);
    const uint64_t row_bytes = pgb_spool_row_bytes(columns);
    const uint64_t array_bytes =
        packing->is_in_place ? bytes : bytes / (row_bytes + setup.features) * row_bytes;
    setup.host_bytes = bytes - array_bytes;
    const uint64_t samples_bytes = setup.features * (sketch_bytes(packing) / 2);
    if (setup.host_bytes >= budget->finishing_bytes + samples_bytes / MOST_SAMPLING_SCANS) {
        setup.reread = packing->reread;
        setup.reread_context = packing->reread_context;
    }
    budget->value_bytes = setup.host_bytes =
        setup.reread ? setup.host_bytes : unless_tmpfs(packing, setup.host_bytes);
    PGB_TRY(pgb_spool_open(&packing->spool, columns, false, unless_tmpfs(packing, array_bytes), 0,
                           packing->params, pgb_cpu_pool(packing->cpu), error));
    return pgb_dense_open(&packing->dense, &setup, error);
}

pgb_status pgb_packing_open_storage(struct pgb_packing *packing, const struct pgb_batch *first,
                                    pgb_error *error)
{
    const struct pgb_params *params = packing->params;
    const struct pgb_columns *columns = &packing->pagefile->schema.columns;
    packing->spool.comm = packing->comm;
    packing->sparse = first->row_starts && !columns->absent_is_zero;
    packing->budget.total_bytes = pgb_params_host_budget(params);
    packing->budget.reader_bytes = pgb_max(READER_BYTES, 2 * first->decoder_bytes);
    PGB_TRY(pgb_packing_check_budget(packing, error));
    packing->budget.scratch_in_memory = pgb_scratch_is_in_memory(params->text.scratch);
    const uint64_t threads =
        pgb_min(pgb_params_threads(params), 1 + spare_bytes(packing) / THREAD_BYTES);
    PGB_TRY(pgb_cpu_open((unsigned)threads, &packing->cpu, error));
    PGB_TRY(choose_gpu(packing, first, error));
    if (!packing->sparse)
        return open_dense_storage(packing, error);
    const uint64_t bytes = unless_tmpfs(packing, row_memory_bytes(packing));
    return pgb_spool_open(&packing->spool, columns, true, bytes / 4, bytes - bytes / 4, params,
                          pgb_cpu_pool(packing->cpu), error);
}

/* The host memory that a step after the last row may use, besides the least that it needs. */
static uint64_t free_host_bytes(const struct pgb_packing *packing)
{
    if (pgb_dense_rereads_files(&packing->dense))
        return excess(packing->budget.value_bytes, packing->budget.finishing_bytes);
    return excess(spare_bytes(packing),
                  other_sets_bytes(packing) +
                      pgb_spool_measure(&packing->spool, pgb_file_held_bytes) +
                      pgb_file_held_bytes(&packing->dense.narrow.file));
}

static uint64_t free_gpu_bytes(const struct pgb_packing *packing)
{
    return packing->budget.gpu_bytes - pgb_dense_gpu_held_bytes(&packing->dense);
}

pgb_status pgb_packing_trim_categories(struct pgb_packing *packing, pgb_error *error)
{
    PGB_TRY(pgb_overflow_finish(packing, error));
    if (packing->overflow_count == 0)
        return PGB_OK;
    PGB_TRY(pgb_packing_check_budget(packing, error));
    return pgb_keep_commonest(packing, free_host_bytes(packing) + packing->budget.finishing_bytes,
                              error);
}

pgb_status pgb_packing_choose_cuts(struct pgb_packing *packing, pgb_error *error)
{
    struct pgb_schema *schema = &packing->pagefile->schema;
    const uint64_t bytes = free_host_bytes(packing);
    if (!pgb_is_single_rank(packing->comm))
        return pgb_choose_team_cuts(schema, &packing->spool, &packing->dense,
                                    bytes + packing->budget.finishing_bytes, error);
    if (!packing->sparse)
        return pgb_choose_dense_cuts(schema, &packing->spool, &packing->dense,
                                     packing->gpu ? free_gpu_bytes(packing)
                                                  : bytes + packing->budget.finishing_bytes,
                                     error);
    const uint64_t threads =
        pgb_min(pgb_params_threads(packing->params), 1 + bytes / sketch_bytes(packing));
    return pgb_choose_sparse_cuts(
        schema, &packing->spool, (unsigned)threads,
        unless_tmpfs(packing, bytes - (threads - 1) * sketch_bytes(packing)), error);
}

/* Keeps pages that are packed to scratch in memory instead, if they take only a small part of the
 * budget, which leaves the rest for training. Then gives the job as many of the writer's slots as
 * fit. */
static pgb_status keep_pages_in_memory(struct pgb_packing *packing, struct pgb_page_job *job,
                                       pgb_error *error)
{
    struct pgb_pagefile *pagefile = packing->pagefile;
    const uint64_t rows = packing->spool.rows;
    const uint64_t bytes =
        pgb_writer_file_bytes(pagefile, rows, job->page_rows, packing->summary.most_group_rows);
    const uint64_t share = packing->budget.total_bytes / (other_sets_bytes(packing) ? 64 : 4);
    if (bytes > unless_tmpfs(packing, pgb_min(share, free_host_bytes(packing))))
        return PGB_OK;
    PGB_TRY(pgb_file_keep_in_memory(&pagefile->file, bytes, error));
    const uint64_t slot_bytes = pgb_writer_bytes(pgb_max_page_bytes(pagefile, job->page_rows),
                                                 pagefile->schema.column_count);
    const uint64_t threads = pgb_pool_size(packing->spool.pool);
    const uint64_t slots = pgb_min(pgb_min(threads, pgb_divide_up(rows, job->page_rows)),
                                   1 + (free_host_bytes(packing) - bytes) / slot_bytes);
    /* With too few pages to go round, it is faster for all the threads to share each one. */
    if (pgb_file_memory_capacity(&pagefile->file) > 0 && 2 * slots >= threads)
        job->slots = (unsigned)slots;
    return PGB_OK;
}

pgb_status pgb_packing_write_pages(struct pgb_packing *packing, const struct pgb_file *file,
                                   pgb_error *error)
{
    struct pgb_pagefile *pagefile = packing->pagefile;
    const uint64_t group_rows = packing->summary.most_group_rows;
    if (pgb_max_page_bytes(pagefile, group_rows) > PGB_MAX_PAGE_BYTES)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "a query group of %" PRIu64 " rows does not fit in the largest page, %s; "
                        "divide it, or leave some features out",
                        group_rows, pgb_size_text(PGB_MAX_PAGE_BYTES).text);
    PGB_TRY(pgb_packing_check_budget(packing, error));
    struct pgb_page_job job = {
        .pagefile = pagefile,
        .spool = &packing->spool,
        .dense = &packing->dense,
        .level_order = &packing->level_order,
        .kept = &packing->kept,
        .page_rows = pgb_max(
            pgb_page_rows(pagefile, packing->spool.rows, choose_page_bytes(packing)), group_rows),
        .slots = 1,
        .file = file,
    };
    const uint64_t gpu_bytes =
        pgb_binner_gpu_bytes(&pagefile->schema, pgb_max_page_bytes(pagefile, job.page_rows));
    if (packing->gpu && gpu_bytes > free_gpu_bytes(packing))
        return refuse_gpu_budget(packing, 2 * gpu_bytes, error);
    if (file == &pagefile->file)
        PGB_TRY(keep_pages_in_memory(packing, &job, error));
    return pgb_write_pages(&job, error);
}
