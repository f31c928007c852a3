/* A finished run's record. It is written after the run's model, so its presence means both:
 *
 *     subsample 0.1 rounds 2 kept 2 gpu_bytes 0 host_bytes 1048576 higher_is_better 0
 *     seconds passes valid-logloss
 *     0.25 1 0.61
 *     0.5 2 0.58
 */
#include <inttypes.h>
#include <math.h>

#include "sweep.h"

static const char COSTS[] = "seconds passes ";

struct short_text run_file(const struct run *run, const char *extension)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s/%016" PRIx64 "-%s.%s", RUNS_FOLDER, run->setting->id,
             run->seed, extension);
    return name;
}

static void finish(const struct sweep *sweep, struct run *run, const double *curve)
{
    const size_t width = curve_width(sweep);
    run->totals = allocate(sweep->arena, width, sizeof *run->totals);
    for (size_t column = 0; column < width; column++) {
        const uint64_t round = column < COLUMN_FIRST_METRIC ? run->rounds_done : run->rounds_kept;
        run->totals[column] = curve[(round - 1) * width + column];
    }
    run->state = RUN_FINISHED;
}

struct record {
    struct run run;
    bool higher_is_better;
    char *metrics; /* separated by spaces */
    const double *curve;
};

static void write_record(FILE *to, const struct sweep *sweep, const void *context)
{
    const struct record *record = context;
    const struct run *run = &record->run;
    const size_t width = curve_width(sweep);
    fprintf(to,
            "subsample %s rounds %" PRIu64 " kept %" PRIu64 " gpu_bytes %" PRIu64
            " host_bytes %" PRIu64 " higher_is_better %d\n%s",
            number_text(run->rate).text, run->rounds_done, run->rounds_kept, run->gpu_bytes,
            run->host_bytes, sweep->higher_is_better, COSTS);
    for (size_t i = 0; i < sweep->metric_count; i++)
        fprintf(to, "%s%c", sweep->metrics[i], i + 1 < sweep->metric_count ? ' ' : '\n');
    for (size_t i = 0; i < run->rounds_done * width; i++)
        fprintf(to, "%s%c", number_text(record->curve[i]).text, (i + 1) % width ? ' ' : '\n');
}

pgb_status save_record(const struct sweep *sweep, struct run *run, const double *curve,
                       pgb_error *error)
{
    const struct record record = {.run = *run, .curve = curve};
    const pgb_status status =
        write_in_folder(sweep, run_file(run, "txt").text, write_record, &record, error);
    if (status == PGB_OK)
        finish(sweep, run, curve);
    return status;
}

/* Reads "NAME NUMBER", where that fits a count. A fault leaves `*rest` NULL. */
static double read_field(char **rest, const char *name)
{
    const char *found = strsep(rest, " ");
    const char *digits = strsep(rest, " \n");
    const double number = digits && same_text(found, name) ? number_of(digits) : NAN;
    if (number >= 0 && number <= 0x1p62)
        return number;
    *rest = NULL;
    return 0;
}

static size_t count_words(const char *text)
{
    size_t count = 1;
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

/* NULL unless `rest` is just `count` numbers. */
static const double *read_numbers(char *rest, size_t count, struct arena *arena)
{
    double *numbers = allocate(arena, count, sizeof *numbers);
    for (size_t i = 0; i < count && rest; i++) {
        const char *word = strsep(&rest, " \n");
        numbers[i] = number_of(word);
        if (isnan(numbers[i]) && !strstr(word, "nan"))
            return NULL;
    }
    return same_text(rest, "") ? numbers : NULL;
}

/* The curve is NULL if the text is not a whole record, with the sweep's metrics. */
static struct record read_record(const struct sweep *sweep, const struct run *run, char *rest,
                                 struct arena *arena)
{
    struct record record = {.run = *run};
    record.run.rate = read_field(&rest, "subsample");
    const uint64_t rounds = record.run.rounds_done = (uint64_t)read_field(&rest, "rounds");
    const uint64_t kept = record.run.rounds_kept = (uint64_t)read_field(&rest, "kept");
    record.run.gpu_bytes = (uint64_t)read_field(&rest, "gpu_bytes");
    record.run.host_bytes = (uint64_t)read_field(&rest, "host_bytes");
    record.higher_is_better = read_field(&rest, "higher_is_better") != 0;
    char *heading = strsep(&rest, "\n");
    if (!heading || !rest || strncmp(heading, COSTS, strlen(COSTS)) != 0)
        return record;
    record.metrics = heading + strlen(COSTS);
    const size_t width = count_words(heading);
    if (kept >= 1 && kept <= rounds && rounds <= strlen(rest) / width &&
        (!sweep->metrics || width == curve_width(sweep)))
        record.curve = read_numbers(rest, rounds * width, arena);
    return record;
}

static void adopt_metrics(struct sweep *sweep, struct record *record)
{
    sweep->higher_is_better = record->higher_is_better;
    sweep->metric_count = count_words(record->metrics);
    sweep->metrics = allocate(sweep->arena, sweep->metric_count, sizeof *sweep->metrics);
    for (size_t i = 0; i < sweep->metric_count; i++)
        sweep->metrics[i] = format(sweep->arena, "%s", strsep(&record->metrics, " "));
}

void load_records(struct sweep *sweep)
{
    for (struct run *run = sweep->runs; run < sweep->runs + sweep->run_count; run++) {
        struct arena arena = {0};
        char *text = read_in_folder(sweep, run_file(run, "txt").text, &arena);
        struct record record = read_record(sweep, run, text, &arena);
        if (record.curve && !sweep->metrics)
            adopt_metrics(sweep, &record);
        if (record.curve) {
            *run = record.run;
            finish(sweep, run, record.curve);
        } else if (text && !sweep->quiet) {
            fprintf(stderr, "%s/%s is damaged, so its run does not count as finished\n",
                    sweep->folder, run_file(run, "txt").text);
        }
        close_arena(&arena);
    }
}

const double *load_curve(const struct sweep *sweep, const struct run *run, struct arena *arena)
{
    char *text = read_in_folder(sweep, run_file(run, "txt").text, arena);
    const struct record record = read_record(sweep, run, text, arena);
    return record.run.rounds_done == run->rounds_done ? record.curve : NULL;
}
