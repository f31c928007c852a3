/* The dry run: plans a job's memory without running it, and writes the plan as a table or as JSON.
 * docs/memory.md lists the fields. */
#include "base/json.h"
#include "base/number.h"
#include "base/output.h"
#include "ingest/pack.h"
#include "objective/objective.h"
#include "train/device_group.h"

/* One row of the table: the total of all buffers with one name, in each memory tier. */
struct entry {
    char name[256];
    uint64_t bytes[PGB_TIER_COUNT];
};

struct dry_run {
    struct pgb_trainer *trainer;
    struct pgb_pagefile sketch;
    bool fits;
    struct pgb_memory least; /* the smallest budgets, for all the devices */
    struct entry entries[PGB_MAX_BUFFERS];
    size_t entry_count;
};

static pgb_status add_labels(struct pgb_columns *columns, const struct pgb_params *params,
                             pgb_error *error)
{
    struct pgb_levels names = {0};
    const pgb_status status = pgb_levels_add_list(&names, params->text.label, error);
    const uint32_t count = (uint32_t)pgb_max(names.count, 1);
    pgb_levels_close(&names);
    PGB_TRY(status);
    PGB_TRY(pgb_check_label_count(count, params->text.label_upper_bound != NULL, error));
    return pgb_columns_add_extra_labels(columns, count - 1, error);
}

/* Describes a page file for the `rows` and `features` parameters, in place of real data. It assumes
 * the largest case, in which every feature uses all its bins. */
static pgb_status sketch(struct pgb_pagefile *file, const struct pgb_params *params,
                         pgb_error *error)
{
    const enum pgb_label_kind labels = pgb_objectives[params->objective].labels;
    if (!params->rows || !params->features)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "there is no data to plan for; name it, or give @{rows} and @{features}");
    if (labels == PGB_CLASS && !params->num_class)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "without data the classes cannot be counted; give @{num_class}");
    if (params->text.categorical || params->text.base_margin)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{%s} needs the data itself to plan for; name it in place of @{rows}",
                        params->text.categorical ? "categorical" : "base_margin");
    struct pgb_schema *schema = &file->schema;
    PGB_TRY(pgb_columns_create(&schema->columns, (uint32_t)params->features, error));
    PGB_TRY(add_labels(&schema->columns, params, error));
    if (params->text.weight)
        schema->columns.weight.position = schema->columns.table_width++;
    if (params->text.label_upper_bound)
        schema->columns.upper_label.position = schema->columns.table_width++;
    file->groups = params->text.group != NULL;
    if (file->groups)
        schema->columns.group.position = schema->columns.table_width++;
    PGB_TRY(pgb_schema_allocate(schema, pgb_pack_max_bin(params), error));
    for (uint32_t feature = 0; feature < params->features; feature++)
        schema->fields[feature].bins = (uint16_t)pgb_min(schema->max_bin, PGB_MAX_BINS);
    pgb_schema_lay_out(schema, pgb_objectives[params->objective].classifies &&
                                   params->num_class <= PGB_BYTE_VALUES);
    file->labels.weight_sum = 1;
    pgb_pagefile_estimate(file, params->rows, pgb_pack_page_bytes(params, UINT64_MAX));
    return PGB_OK;
}

static void group_buffers(struct dry_run *dry_run)
{
    const struct pgb_plan *plan = &dry_run->trainer->plan;
    for (const struct pgb_buffer *buffer = plan->buffers;
         buffer < plan->buffers + plan->buffer_count; buffer++) {
        struct entry *next = &dry_run->entries[dry_run->entry_count];
        snprintf(next->name, sizeof next->name, "%s%s%s", buffer->subject ? buffer->subject : "",
                 buffer->subject ? ": " : "", buffer->name);
        struct entry *entry = dry_run->entries;
        while (strcmp(entry->name, next->name) != 0)
            entry++;
        entry->bytes[pgb_plan_budget_tier(plan, buffer->tier)] += buffer->bytes;
        dry_run->entry_count += entry == next;
    }
}

static struct pgb_short_text cell(uint64_t bytes)
{
    return bytes ? pgb_size_text(bytes) : (struct pgb_short_text){"-"};
}

static void put_row(const struct pgb_log *log, const char *name, uint64_t gpu, uint64_t host,
                    uint64_t scratch)
{
    pgb_note(log, "%-26s %8s %8s %8s", name, cell(gpu).text, cell(host).text, cell(scratch).text);
}

static pgb_status write_text(const struct dry_run *dry_run, const char *path, pgb_error *error)
{
    struct pgb_trainer *trainer = dry_run->trainer;
    const struct pgb_backend *backend = trainer->backend;
    const struct pgb_memory total = pgb_plan_memory(&trainer->plan);
    struct pgb_lines lines;
    const struct pgb_log log = {.write = pgb_lines_put, .context = &lines};
    pgb_lines_start(&lines, path, error);

    pgb_note(&log, "%-26s %8s %8s %8s", "buffer", "GPU", "host", "scratch");
    for (const struct entry *entry = dry_run->entries;
         entry < dry_run->entries + dry_run->entry_count; entry++)
        put_row(&log, entry->name, entry->bytes[PGB_ON_DEVICE], entry->bytes[PGB_ON_HOST],
                entry->bytes[PGB_ON_SCRATCH]);
    put_row(&log, "total", total.gpu_bytes, total.host_bytes,
            pgb_plan_bytes(&trainer->plan, PGB_ON_SCRATCH));
    pgb_note(&log, "\ndevice: %s (%s)", backend->name, backend->description);
    pgb_trainer_explain(trainer, &log);
    if (backend->is_gpu)
        pgb_note(&log, "smallest budgets:%s @{gpu_memory=%s} @{host_memory=%s}",
                 trainer->group ? "" : " @{device=cuda}",
                 pgb_size_text(dry_run->least.gpu_bytes).text,
                 pgb_size_text(dry_run->least.host_bytes).text);
    else
        pgb_note(&log, "smallest budgets: @{host_memory=%s}",
                 pgb_size_text(dry_run->least.host_bytes).text);
    return pgb_lines_finish(&lines);
}

static void put_count(struct pgb_json *json, const char *key, uint64_t count)
{
    pgb_json_integer(json, key, (int64_t)count);
}

static void put_buffers(struct pgb_json *json, const struct dry_run *dry_run)
{
    pgb_json_array(json, "buffers");
    for (const struct entry *entry = dry_run->entries;
         entry < dry_run->entries + dry_run->entry_count; entry++) {
        pgb_json_object(json, NULL);
        pgb_json_text(json, "name", entry->name);
        put_count(json, "gpu_bytes", entry->bytes[PGB_ON_DEVICE]);
        put_count(json, "host_bytes", entry->bytes[PGB_ON_HOST]);
        put_count(json, "scratch_bytes", entry->bytes[PGB_ON_SCRATCH]);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);
}

static void put_pages_and_round(struct pgb_json *json, const struct pgb_trainer *trainer)
{
    const struct pgb_prefetcher *prefetcher = &trainer->data.prefetcher;
    const uint64_t on_gpu = trainer->backend->is_gpu ? pgb_device_pages(prefetcher) : 0;
    const uint64_t cached = pgb_cached_pages(prefetcher);
    pgb_json_object(json, "pages");
    put_count(json, "gpu", on_gpu);
    put_count(json, "host", cached - on_gpu);
    put_count(json, "disk", prefetcher->file->page_count - cached);
    pgb_json_end_object(json);

    const struct pgb_cost cost = pgb_trainer_cost(trainer);
    pgb_json_object(json, "round");
    put_count(json, "passes", cost.data_passes);
    put_count(json, "sample_passes", cost.sample_passes);
    put_count(json, "disk_bytes", cost.traffic.disk_bytes);
    put_count(json, "link_bytes", cost.traffic.link_bytes);
    pgb_json_end_object(json);
}

static pgb_status write_json(const struct dry_run *dry_run, const char *path, pgb_error *error)
{
    struct pgb_trainer *trainer = dry_run->trainer;
    const struct pgb_memory total = pgb_plan_memory(&trainer->plan);
    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, PGB_JSON_INDENTED, error));
    pgb_json_text(&json, "device", trainer->backend->name);
    pgb_json_boolean(&json, "fits", dry_run->fits);
    put_count(&json, "rows", trainer->file->rows);
    put_count(&json, "features", trainer->model.columns.feature_count);
    pgb_json_double(&json, "subsample", trainer->rate);
    pgb_json_double(&json, "largest_subsample",
                    trainer->resident_rate > 0 ? trainer->resident_rate : (double)NAN);
    put_count(&json, "gpu_bytes", total.gpu_bytes);
    put_count(&json, "host_bytes", total.host_bytes);
    put_count(&json, "scratch_bytes", pgb_plan_bytes(&trainer->plan, PGB_ON_SCRATCH));
    put_count(&json, "smallest_gpu_bytes", dry_run->least.gpu_bytes);
    put_count(&json, "smallest_host_bytes", dry_run->least.host_bytes);
    put_pages_and_round(&json, trainer);
    put_buffers(&json, dry_run);
    return pgb_json_finish(&json);
}

static pgb_status plan_and_write(struct dry_run *dry_run, const pgb_params *params,
                                 const pgb_data *const *sets, size_t set_count, pgb_format format,
                                 const char *path, pgb_error *error)
{
    if (set_count > 0 && (params->rows || params->features))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{rows} and @{features} stand in for data; give them or a file, not both");
    PGB_TRY(set_count == 0 ? sketch(&dry_run->sketch, params, error)
                           : pgb_require_table(sets[0], error));
    /* Silence the log, because the plan itself names the device. */
    struct pgb_params quiet = *params;
    quiet.log = (struct pgb_log){0};
    quiet.comm = NULL;
    if (set_count == 0 && params->text.checkpoint)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "@{checkpoint} belongs to a run's data; name that, or leave it out");
    PGB_TRY(pgb_trainer_create_on(&quiet, NULL, pgb_device_open_dry_run, &dry_run->trainer, error));
    struct pgb_trainer *trainer = dry_run->trainer;
    for (size_t set = 1; set < set_count; set++)
        PGB_TRY(pgb_trainer_add_validation(trainer, NULL, sets[set], error));
    const pgb_status status =
        pgb_trainer_plan(trainer, set_count ? &sets[0]->pagefile : &dry_run->sketch, error);
    if (trainer->least.host_bytes == 0)
        return status;

    dry_run->fits = status == PGB_OK;
    dry_run->least = pgb_smallest_budgets(trainer);
    for (size_t set = 0; set < set_count; set++)
        dry_run->least.host_bytes = pgb_max(dry_run->least.host_bytes, sets[set]->packing_bytes);
    group_buffers(dry_run);
    PGB_TRY(format == PGB_FORMAT_JSON ? write_json(dry_run, path, error)
                                      : write_text(dry_run, path, error));
    return status;
}

pgb_status pgb_forecast(const pgb_params *params, const pgb_data *const *sets, size_t set_count,
                        pgb_format format, const char *path, pgb_error *error)
{
    struct dry_run *dry_run = NULL;
    PGB_TRY(PGB_NEW(dry_run, 1, error));
    const pgb_status status = plan_and_write(dry_run, params, sets, set_count, format, path, error);
    pgb_trainer_free(dry_run->trainer);
    pgb_pagefile_close(&dry_run->sketch);
    free(dry_run);
    return status;
}
