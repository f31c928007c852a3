/* Chooses the format of a file of predictions by its name. */
#include "input/parquet/load.h"
#include "predict/writer.h"

/* Suffixes that promise a format that we do not write, each between spaces. */
static const char UNWRITABLE[] =
    " xlsx xlsm xlsb xls ods json jsonl ndjson ubj xml html htm yaml yml pdf psv"
    " npy npz arrow arrows feather ipc orc avro h5 hdf hdf5 nc zarr pkl pickle joblib pt "
    "safetensors"
    " db sqlite sqlite3 duckdb rds rda rdata mat dta sav sas7bdat xpt arff svm libsvm pgb pgc"
    " gz gzip zst zstd bz2 bzip2 xz lz lz4 lzma lzo br snappy sz z zip 7z rar tar tgz ";

/* Whether the first `*length` bytes of `path` end in a dot and one of `suffixes`, in any letter
 * case. If so, shortens `*length` by that ending. */
static bool remove_suffix(const char *path, size_t *length, const char *suffixes)
{
    const char *dot = memrchr(path, '.', *length);
    char word[16] = " ";
    const size_t letters = dot ? (size_t)(path + *length - dot - 1) : 0;
    if (letters == 0 || letters > sizeof word - sizeof "  " || memchr(dot, ' ', letters + 1))
        return false;
    for (size_t i = 1; i <= letters; i++)
        word[i] = (char)(dot[i] >= 'A' && dot[i] <= 'Z' ? dot[i] - 'A' + 'a' : dot[i]);
    word[letters + 1] = ' ';
    if (!strstr(suffixes, word))
        return false;
    *length = (size_t)(dot - path);
    return true;
}

pgb_status pgb_load_parquet_writer(const char *path, const struct pgb_parquet_writer **module,
                                   pgb_error *error)
{
    if (!PGB_HAS_PARQUET)
        return PGB_FAIL(
            error, PGB_ERROR_USAGE,
            "cannot write %s, because this build has no Parquet writer; end the name "
            "in .csv or .csv.zst, or build pageboost with ./dev build -Dparquet=enabled",
            path);
    const void *address = NULL;
    PGB_TRY(pgb_load_parquet_symbol("pgb_parquet_writer", path, &address, error));
    *module = address;
    return PGB_OK;
}

pgb_status pgb_choose_table_format(const char *path, struct pgb_table_format *format,
                                   pgb_error *error)
{
    *format = PGB_PLAIN_CSV;
    if (!path)
        return PGB_OK;
    size_t length = strlen(path);
    if (remove_suffix(path, &length, " gz gzip "))
        format->compression = PGB_GZIP;
    else if (remove_suffix(path, &length, " zst zstd "))
        format->compression = PGB_ZSTD;

    if (remove_suffix(path, &length, " tsv tab ")) {
        format->delimiter = '\t';
    } else if (remove_suffix(path, &length, " parquet parq pq pqt ")) {
        if (format->compression != PGB_UNCOMPRESSED)
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "cannot write %s, because Parquet is compressed inside the file, not "
                            "as a whole; end the name in .parquet",
                            path);
        format->delimiter = 0;
        const struct pgb_parquet_writer *module = NULL;
        return pgb_load_parquet_writer(path, &module, error);
    } else if (remove_suffix(path, &length, UNWRITABLE)) {
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "cannot write %s, because predictions cannot be written as %s; end the "
                        "name in .csv, .tsv, .csv.gz, .csv.zst or .parquet",
                        path, path + length);
    }
    return PGB_OK;
}

pgb_status pgb_check_prediction_format(const char *path, pgb_error *error)
{
    struct pgb_table_format format;
    return pgb_choose_table_format(path, &format, error);
}
