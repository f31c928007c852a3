/* Spools LIBSVM rows on scratch until the last file ends, then decides which columns are features,
 * and passes the rows on. */
#include "input/input.h"
#include "input/libsvm/reader.h"

/* The memory that a feature takes here and in the sink's copy of the columns. It is checked here,
 * because the copy is made before the sink checks its own budget. */
enum {
    FEATURE_BYTES = 80,
    NAMED_FEATURE_BYTES = FEATURE_BYTES + 64,
};

/* The arrays of a spooled block, with the widest elements first so that all are aligned. */
enum {
    SOURCE, /* a pointer to the file's name, which outlives the spool */
    ROW_STARTS,
    LINES,
    LABELS,
    WEIGHTS,
    INDICES,
    VALUES,
    STARTS_GROUP,
    ARRAY_COUNT,
};

static void update_column_range(struct pgb_libsvm *libsvm, const struct pgb_libsvm_rows *rows)
{
    if (libsvm->entries == 0)
        libsvm->least_column = UINT32_MAX;
    for (const uint64_t *start = rows->row_starts; start < rows->row_starts + rows->count;
         start++) {
        if (start[0] == start[1])
            continue;
        libsvm->least_column = (uint32_t)pgb_min(libsvm->least_column, rows->indices[start[0]]);
        libsvm->greatest_column =
            (uint32_t)pgb_max(libsvm->greatest_column, rows->indices[start[1] - 1]);
    }
    libsvm->entries += rows->row_starts[rows->count];
}

pgb_status pgb_libsvm_spool_rows(struct pgb_libsvm *libsvm, struct pgb_libsvm_rows *rows,
                                 pgb_error *error)
{
    const struct pgb_params *params = libsvm->input->params;
    if (!libsvm->spool.file.name) {
        PGB_TRY(pgb_file_open_scratch(&libsvm->spool.file, params->text.scratch, error));
        /* If scratch is in memory, leave half of the budget for packing's copy of the entries. */
        pgb_file_limit_memory(&libsvm->spool.file, pgb_params_host_budget(params) / 2);
    }
    update_column_range(libsvm, rows);
    const uint64_t entries = rows->row_starts[rows->count];
    const struct pgb_block_array arrays[ARRAY_COUNT] = {
        [SOURCE] = {(void *)&libsvm->dialect.source, sizeof(const char *)},
        [ROW_STARTS] = {rows->row_starts, (rows->count + 1) * sizeof(uint64_t)},
        [LINES] = {rows->lines, rows->count * sizeof(uint64_t)},
        [LABELS] = {rows->labels, rows->count * sizeof(float)},
        [WEIGHTS] = {rows->weights, rows->count * sizeof(float)},
        [INDICES] = {rows->indices, entries * sizeof(uint32_t)},
        [VALUES] = {rows->values, entries * sizeof(float)},
        [STARTS_GROUP] = {libsvm->starts_group, rows->count * sizeof(bool)},
    };
    return pgb_spool_file_append(&libsvm->spool, arrays, ARRAY_COUNT, error);
}

/* Receives a spooled batch. `indices` is a writable pointer to the batch's indices. */
typedef pgb_status batch_fn(void *context, struct pgb_batch *batch, uint32_t *indices,
                            pgb_error *error);

static pgb_status visit_next_batch(struct pgb_libsvm *libsvm, void *buffer, batch_fn *visit,
                                   void *context, pgb_error *error)
{
    struct pgb_block_array arrays[ARRAY_COUNT];
    PGB_TRY(pgb_check_cancel(&libsvm->input->params->cancel, error));
    PGB_TRY(pgb_spool_file_read(&libsvm->spool, buffer, arrays, ARRAY_COUNT, error));
    struct pgb_batch batch = {
        .rows = arrays[LABELS].bytes / sizeof(float),
        .source = *(const char **)arrays[SOURCE].data,
        .row_starts = arrays[ROW_STARTS].data,
        .lines = arrays[LINES].data,
        .labels = arrays[LABELS].data,
        .weights = arrays[WEIGHTS].data,
        .indices = arrays[INDICES].data,
        .values = arrays[VALUES].data,
        .starts_group = arrays[STARTS_GROUP].data,
    };
    return visit(context, &batch, arrays[INDICES].data, error);
}

static pgb_status for_each_batch(struct pgb_libsvm *libsvm, batch_fn *visit, void *context,
                                 pgb_error *error)
{
    struct pgb_spool_file *spool = &libsvm->spool;
    uint8_t *buffer = NULL;
    pgb_status status = PGB_NEW(buffer, spool->most_block_bytes, error);
    for (spool->read_offset = 0; status == PGB_OK && spool->read_offset < spool->bytes;)
        status = visit_next_batch(libsvm, buffer, visit, context, error);
    free(buffer);
    return status;
}

/* A set of column numbers, as an open-addressing hash table that is at most half full. */
struct column_set {
    uint32_t *slots; /* a column plus 1, so that 0 is an empty slot */
    uint32_t slot_bits;
    uint32_t count;
};

/* Adds a column's key, which is its number plus 1. `source` names the file for a message. */
static pgb_status add_key(struct column_set *set, uint32_t key, const char *source,
                          pgb_error *error)
{
    const uint32_t shift = 32 - set->slot_bits;
    uint32_t slot = key * 0x9e3779b1U >> shift;
    while (set->slots[slot] != 0 && set->slots[slot] != key)
        slot = (slot + 1) & UINT32_MAX >> shift;
    set->count += set->slots[slot] == 0;
    set->slots[slot] = key;
    if (set->count > PGB_MAX_COLUMNS)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s passes the limit of %d different indices; leave out the rarest "
                        "features, or hash them to fewer",
                        source, PGB_MAX_COLUMNS);
    return PGB_OK;
}

static pgb_status collect_columns(void *context, struct pgb_batch *batch, uint32_t *indices,
                                  pgb_error *error)
{
    for (uint64_t i = 0; i < batch->row_starts[batch->rows]; i++)
        PGB_TRY(add_key(context, indices[i] + 1, batch->source, error));
    return PGB_OK;
}

static void put_keys(void *context, struct pgb_message *message)
{
    const struct column_set *set = context;
    for (size_t slot = 0; slot < (size_t)1 << set->slot_bits; slot++)
        if (set->slots[slot] != 0)
            PGB_PUT(message, set->slots[slot]);
}

static pgb_status take_keys(void *context, struct pgb_message *message, uint32_t sender,
                            pgb_error *error)
{
    for (size_t left = message->count / sizeof(uint32_t); left > 0; left--) {
        uint32_t key = 0;
        PGB_TAKE(message, key);
        PGB_TRY(add_key(context, key, "the table", error));
    }
    return PGB_OK;
}

static int compare_keys(const void *a, const void *b)
{
    const uint32_t one = *(const uint32_t *)a;
    const uint32_t other = *(const uint32_t *)b;
    return (one > other) - (one < other);
}

/* Finds the columns that the spooled rows use. Leaves each column number plus 1 at the front of
 * `set->slots`, in ascending order. */
static pgb_status find_columns(struct pgb_libsvm *libsvm, struct column_set *set, pgb_error *error)
{
    while (1U << set->slot_bits < 2 * pgb_min(libsvm->entries, PGB_MAX_COLUMNS))
        set->slot_bits++;
    const struct pgb_head *head = libsvm->input->head;
    /* A message of the keys is no larger than their slots. */
    PGB_TRY(pgb_input_check_memory(libsvm->input,
                                   (head ? 2 : 1) * sizeof *set->slots << set->slot_bits,
                                   "the indices", libsvm->dialect.source, error));
    PGB_TRY(PGB_NEW(set->slots, (size_t)1 << set->slot_bits, error));
    PGB_TRY(for_each_batch(libsvm, collect_columns, set, error));
    if (head)
        PGB_TRY(pgb_allgather_messages(head->comm, put_keys, take_keys, set, error));
    for (uint32_t slot = 0, kept = 0; kept < set->count; slot++)
        if (set->slots[slot] != 0)
            set->slots[kept++] = set->slots[slot];
    qsort(set->slots, set->count, sizeof *set->slots, compare_keys);
    return PGB_OK;
}

static pgb_status create_features(struct pgb_libsvm *libsvm, uint32_t count, uint64_t feature_bytes,
                                  pgb_error *error)
{
    char what[32];
    snprintf(what, sizeof what, "the %u features", count);
    PGB_TRY(pgb_input_check_memory(libsvm->input, count * feature_bytes, what,
                                   libsvm->dialect.source, error));
    return pgb_columns_create(&libsvm->columns, count, error);
}

static pgb_status create_features_in_use(struct pgb_libsvm *libsvm, struct column_set *set,
                                         pgb_error *error)
{
    struct pgb_columns *columns = &libsvm->columns;
    PGB_TRY(find_columns(libsvm, set, error));
    PGB_TRY(create_features(libsvm, set->count, NAMED_FEATURE_BYTES, error));
    columns->table_width = libsvm->greatest_column + 1;
    for (uint32_t feature = 0; feature < set->count; feature++)
        columns->features[feature].position = set->slots[feature] - 1;
    return pgb_columns_name_by_position(columns, error);
}

/* Makes a feature of every column up to the greatest index. If that would be too many, only the
 * columns in use become features. */
static pgb_status create_columns(struct pgb_libsvm *libsvm, pgb_error *error)
{
    struct column_set set = {0};
    const pgb_status status =
        libsvm->greatest_column < PGB_MAX_COLUMNS
            ? create_features(libsvm, libsvm->greatest_column + 1, FEATURE_BYTES, error)
            : create_features_in_use(libsvm, &set, error);
    free(set.slots);
    libsvm->columns.libsvm = (struct pgb_libsvm_origin){
        .is_libsvm = true,
        .weighted = libsvm->parts & PGB_HAS_WEIGHT,
        .index_base = libsvm->dialect.index_base,
        .least_index = libsvm->least_column + libsvm->dialect.index_base,
    };
    return status;
}

static void note_format(const struct pgb_libsvm *libsvm)
{
    const struct pgb_params *params = libsvm->input->params;
    const struct pgb_libsvm_origin *origin = &libsvm->columns.libsvm;
    pgb_note(&params->log,
             "read as LIBSVM%s%s: indices %u to %u, counted from %u%s; an absent entry is %s",
             origin->weighted ? ", with label:weight" : "",
             libsvm->parts & PGB_HAS_QUERY ? ", with qid" : "", origin->least_index,
             libsvm->greatest_column + origin->index_base, origin->index_base,
             origin->least_index > 0 && !pgb_params_given(params, "index_base")
                 ? " as XGBoost does (or give @{index_base=1})"
                 : "",
             params->absent == PGB_ABSENT_ZERO ? "zero" : "missing");
}

/* Passes a spooled batch to the sink. If only some columns became features, its column indices are
 * first replaced by feature numbers. */
static pgb_status pass_batch_to_sink(void *context, struct pgb_batch *batch, uint32_t *indices,
                                     pgb_error *error)
{
    const struct pgb_libsvm *libsvm = context;
    const struct pgb_sink *sink = &libsvm->input->sink;
    for (uint64_t i = 0; libsvm->columns.features && i < batch->row_starts[batch->rows]; i++)
        indices[i] = pgb_columns_inner_index(&libsvm->columns, indices[i]);
    pgb_group_ids_copy_to_batch(&libsvm->group_ids, batch);
    batch->fraction_read = pgb_table_fraction_read(libsvm->table);
    return sink->take(sink->context, batch, error);
}

/* Collective. Makes the count of entries and the range of columns those of all processes. */
static pgb_status share_column_range(struct pgb_libsvm *libsvm, struct pgb_team *comm,
                                     pgb_error *error)
{
    uint64_t least = libsvm->entries > 0 ? libsvm->least_column : UINT32_MAX;
    uint64_t greatest = libsvm->greatest_column;
    PGB_TRY(pgb_allreduce_min(comm, &least, error));
    PGB_TRY(pgb_allreduce_max(comm, &greatest, 1, error));
    libsvm->least_column = (uint32_t)least;
    libsvm->greatest_column = (uint32_t)greatest;
    return pgb_allreduce_sum(comm, &libsvm->entries, 1, error);
}

pgb_status pgb_libsvm_flush_spool(struct pgb_libsvm *libsvm, pgb_error *error)
{
    if (libsvm->input->head)
        PGB_TRY(share_column_range(libsvm, libsvm->input->head->comm, error));
    if (libsvm->entries == 0)
        return PGB_FAIL(error, PGB_ERROR_DATA,
                        "%s has labels and nothing to learn them from; give index:value entries",
                        libsvm->dialect.source);
    PGB_TRY(create_columns(libsvm, error));
    note_format(libsvm);
    PGB_TRY(pgb_libsvm_begin_sink(libsvm, &libsvm->columns, error));
    /* The sink has copied the columns. Keep ours only if indices must be mapped to features. */
    if (!pgb_columns_have_gaps(&libsvm->columns))
        pgb_columns_close(&libsvm->columns);
    return for_each_batch(libsvm, pass_batch_to_sink, libsvm, error);
}
