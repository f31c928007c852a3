/* The run's report, as JSON. docs/training.md lists its fields. */
#include "base/json.h"
#include "base/system.h"
#include "train/device_group.h"

static void add_traffic(struct pgb_traffic *traffic, const struct pgb_stream *stream)
{
    traffic->disk_bytes +=
        stream->prefetcher.reader ? pgb_reader_bytes_read(stream->prefetcher.reader) : 0;
    traffic->disk_bytes += stream->spill.disk_bytes;
    traffic->link_bytes += pgb_stream_link_bytes(stream);
}

struct pgb_traffic pgb_trainer_traffic(const struct pgb_trainer *trainer)
{
    struct pgb_traffic traffic = {0};
    for (uint32_t device = 0; device < pgb_device_count(trainer); device++) {
        const struct pgb_trainer *own = pgb_device_trainer(trainer, device);
        add_traffic(&traffic, &own->data);
        add_traffic(&traffic, &own->sampler.reservoir.sample);
        for (size_t set = 0; set < own->scorer_count; set++)
            add_traffic(&traffic, &own->scorers[set].stream);
    }
    return traffic;
}

static void put_traffic(struct pgb_json *json, struct pgb_traffic from, struct pgb_traffic to)
{
    pgb_json_integer(json, "disk_bytes", (int64_t)(to.disk_bytes - from.disk_bytes));
    pgb_json_integer(json, "link_bytes", (int64_t)(to.link_bytes - from.link_bytes));
}

static void put_rounds(struct pgb_json *json, const struct pgb_trainer *trainer)
{
    struct pgb_traffic before = {0};
    pgb_json_array(json, "rounds");
    for (uint64_t round = 0; round < trainer->history.rounds; round++) {
        const struct pgb_round *record = pgb_round_at(&trainer->history, round);
        pgb_json_object(json, NULL);
        pgb_json_double(json, "seconds", record->seconds);
        put_traffic(json, before, record->traffic);
        before = record->traffic;
        pgb_json_object(json, "metrics");
        for (size_t i = 0; i < trainer->history.score_count; i++)
            pgb_json_double(json, trainer->score_names[i], record->scores[i]);
        pgb_json_end_object(json);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);
}

static void put_samples(struct pgb_json *json, const struct pgb_trainer *trainer)
{
    pgb_json_array(json, "samples");
    for (uint64_t round = 0; round < trainer->history.rounds; round++) {
        const struct pgb_sample_record *sample = &pgb_round_at(&trainer->history, round)->sample;
        if (sample->planned_rounds == 0)
            continue;
        pgb_json_object(json, NULL);
        pgb_json_integer(json, "first_round", (int64_t)round + 1);
        pgb_json_integer(json, "rounds",
                         (int64_t)pgb_min(sample->planned_rounds, trainer->history.rounds - round));
        pgb_json_integer(json, "rows", (int64_t)trainer->sampler.reservoir.size);
        pgb_json_double(json, "threshold", sample->stats.threshold);
        pgb_json_double(json, "certain_share", sample->stats.certain_share);
        pgb_json_double(json, "effective_rows", sample->stats.effective_rows);
        pgb_json_double(json, "data_loss", sample->stats.data_loss);
        pgb_json_double(json, "sample_loss", sample->stats.sample_loss);
        pgb_json_double(json, "drift", sample->drift);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);
}

/* Returns how many features `rank` searches for a tree that may split on all. */
static uint32_t searched_features(const struct pgb_trainer *trainer, uint32_t rank)
{
    const struct pgb_schema *schema = &trainer->file->schema;
    struct pgb_histograms histograms = {
        .layout = schema->layout,
        .slices = pgb_choose_slices(&trainer->grower.reducer, schema->layout)};
    histograms.slices.own = rank;
    uint32_t count = 0;
    for (uint32_t feature = 0; feature < schema->columns.feature_count; feature++)
        count += pgb_is_in_own_slice(&histograms, schema->fields[feature]);
    return count;
}

static void put_ranks(struct pgb_json *json, const struct pgb_trainer *trainer)
{
    const struct pgb_team *comm = trainer->params.comm;
    pgb_json_integer(json, "processes", trainer->group ? 1 : pgb_comm_size(comm));
    if (pgb_is_single_rank(comm) || !trainer->grower.backend)
        return;
    pgb_json_integer(json, "reduced_bytes", (int64_t)comm->reduced_bytes);
    pgb_json_array(json, "shares");
    for (uint32_t rank = 0; rank < pgb_comm_size(comm); rank++) {
        pgb_json_object(json, NULL);
        pgb_json_integer(json, "rows", (int64_t)trainer->rank_rows[rank]);
        pgb_json_integer(json, "features", searched_features(trainer, rank));
        pgb_json_boolean(json, "on_gpu", trainer->rank_gpus[rank] != 0);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);
}

pgb_status pgb_trainer_save_report(const pgb_trainer *trainer, const char *path, pgb_error *error)
{
    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, PGB_JSON_INDENTED, error));
    pgb_json_text(&json, "device", trainer->backend->name);
    put_ranks(&json, trainer);
    pgb_json_double(&json, "subsample", trainer->rate);
    pgb_json_integer(&json, "peak_gpu_bytes", (int64_t)pgb_planned_memory(trainer).gpu_bytes);
    pgb_json_integer(&json, "peak_host_bytes", (int64_t)pgb_system_peak_bytes());
    pgb_json_integer(&json, "passes", (int64_t)trainer->data.passes);
    put_traffic(&json, (struct pgb_traffic){0}, pgb_trainer_traffic(trainer));
    pgb_json_double(&json, "seconds", pgb_system_seconds() - trainer->start_seconds);
    if (trainer->params.early_stopping_rounds)
        pgb_json_integer(&json, "rounds_kept", (int64_t)trainer->rounds_kept);
    if (trainer->resumed_rounds > 0)
        pgb_json_integer(&json, "resumed_rounds", (int64_t)trainer->resumed_rounds);
    put_rounds(&json, trainer);
    put_samples(&json, trainer);
    return pgb_json_finish(&json);
}
