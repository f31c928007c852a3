/* The run's report, as JSON. docs/training.md lists its fields. */
#include "base/json.h"
#include "base/system.h"
#include "train/trainer.h"

static uint64_t disk_bytes_of(const struct pgb_stream *stream)
{
    return stream->feed.reader ? pgb_reader_bytes_read(stream->feed.reader) : 0;
}

static void put_rounds(struct pgb_json *json, const struct pgb_trainer *trainer)
{
    pgb_json_array(json, "rounds");
    for (uint64_t round = 0; round < trainer->rounds_done; round++) {
        const double *record = pgb_round_record(trainer, round);
        pgb_json_object(json, NULL);
        pgb_json_double(json, "seconds", record[0]);
        pgb_json_object(json, "metrics");
        for (size_t i = 0; i < trainer->score_count; i++)
            pgb_json_double(json, trainer->score_names[i], record[1 + i]);
        pgb_json_end_object(json);
        pgb_json_end_object(json);
    }
    pgb_json_end_array(json);
}

pgb_status pgb_trainer_save_report(const pgb_trainer *trainer, const char *path, pgb_error *error)
{
    uint64_t disk_bytes = disk_bytes_of(&trainer->data);
    uint64_t link_bytes = trainer->data.link_bytes;
    for (size_t set = 0; set < trainer->scorer_count; set++) {
        disk_bytes += disk_bytes_of(&trainer->scorers[set].stream);
        link_bytes += trainer->scorers[set].stream.link_bytes;
    }
    const uint64_t gpu_bytes =
        trainer->backend->is_gpu ? pgb_plan_bytes(&trainer->plan, PGB_ON_DEVICE) : 0;

    struct pgb_json json;
    PGB_TRY(pgb_json_start(&json, path, true, error));
    pgb_json_text(&json, "device", trainer->backend->name);
    pgb_json_integer(&json, "peak_gpu_bytes", (int64_t)gpu_bytes);
    pgb_json_integer(&json, "peak_host_bytes", (int64_t)pgb_system_peak_bytes());
    pgb_json_integer(&json, "passes", (int64_t)trainer->data.passes);
    pgb_json_integer(&json, "disk_bytes", (int64_t)disk_bytes);
    pgb_json_integer(&json, "link_bytes", (int64_t)link_bytes);
    pgb_json_double(&json, "seconds", pgb_system_seconds() - trainer->start_seconds);
    put_rounds(&json, trainer);
    return pgb_json_finish(&json);
}
