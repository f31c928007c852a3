/* Bit-packs and run-length encodes a column's codes, a tile at a time. Four codes of up to 16 bits
 * fit one 64-bit word, so they are spread out or squeezed together with a few shifts. */
#include "pagefile/chunks.h"

typedef uint64_t two_words __attribute__((vector_size(16)));

/* The masks for the low code of each half of a word, and for its two lowest codes. */
struct masks {
    uint64_t singles;
    uint64_t pair;
};

static struct masks masks_for(uint32_t bits)
{
    const uint64_t one = (1U << bits) - 1;
    return (struct masks){one | one << 32, one | one << bits};
}

const uint16_t *pgb_read_codes(const uint8_t *restrict packed, uint32_t bits, uint32_t first,
                               uint32_t count, struct pgb_code_tile *restrict tile)
{
    if (bits == 8) {
        for (size_t i = 0; i < count; i++)
            tile->codes[i] = packed[first + i];
        return tile->codes;
    }
    const struct masks masks = masks_for(bits);
    const uint32_t skipped = first % 8;
    const uint8_t *eight = packed + (size_t)first / 8 * bits; /* eight codes take `bits` bytes */
    for (uint32_t done = 0; done < skipped + count; done += 8, eight += bits) {
        uint64_t low = 0;
        uint64_t high = 0;
        memcpy(&low, eight, sizeof low);
        memcpy(&high, eight + bits / 2, sizeof high);
        two_words words = {low, high >> bits % 2 * 4};
        words = (words & masks.pair) | (words >> 2 * bits & masks.pair) << 32;
        words = (words & masks.singles) | (words >> bits & masks.singles) << 16;
        memcpy(tile->codes + done, &words, sizeof words);
    }
    return tile->codes + skipped;
}

static uint64_t squeeze_four(const uint16_t *codes, uint32_t bits, struct masks masks)
{
    uint64_t word = 0;
    memcpy(&word, codes, sizeof word);
    word = (word & masks.singles) | (word >> 16 & masks.singles) << bits;
    return (word & masks.pair) | (word >> 32) << 2 * bits;
}

void pgb_write_codes(uint8_t *restrict packed, uint32_t bits, uint32_t first, uint32_t count,
                     struct pgb_code_tile *restrict tile)
{
    if (bits == 8) {
        for (size_t i = 0; i < count; i++)
            packed[first + i] = (uint8_t)tile->codes[i];
        return;
    }
    const struct masks masks = masks_for(bits);
    uint8_t bytes[sizeof tile->codes];
    memset(tile->codes + count, 0, 8 * sizeof *tile->codes);
    for (size_t done = 0; done < count; done += 8) {
        const uint64_t low = squeeze_four(tile->codes + done, bits, masks);
        const uint64_t high = squeeze_four(tile->codes + done + 4, bits, masks);
        const uint64_t words[] = {low | high << 2 * bits << 2 * bits, high >> (64 - 4 * bits)};
        memcpy(bytes + done / 8 * bits, words, sizeof words);
    }
    memcpy(packed + (size_t)first / 8 * bits, bytes, pgb_divide_up((size_t)count * bits, 8));
}

const uint16_t *pgb_read_column(const struct pgb_unpacking *job, struct pgb_page_column column,
                                uint32_t first_row, uint32_t count, struct pgb_code_tile *tile)
{
    const struct pgb_page_chunk chunk = pgb_page_chunks(job->page)[column.chunk];
    const uint8_t *start = job->page + chunk.offset;
    if (chunk.count == 0)
        return pgb_read_codes(start, column.stored_bits, first_row, count, tile);

    const struct pgb_run_group *groups = (const struct pgb_run_group *)start;
    const uint32_t first_run = pgb_run_of(groups, first_row);
    struct pgb_code_tile runs;
    const uint16_t *code =
        pgb_read_codes(start + pgb_run_group_bytes(job->page_rows, chunk.count), column.stored_bits,
                       first_run, pgb_run_of(groups, first_row + count - 1) + 1 - first_run, &runs);
    tile->codes[0] = *code;
    for (uint32_t done = 1, rows = 0; done < count; done += rows) {
        const uint32_t row = first_row + done;
        uint32_t starts = groups[row / PGB_RUN_GROUP_ROWS].starts[row / 32 % 3] >> row % 32;
        rows = (uint32_t)pgb_min(32 - row % 32, count - done);
        uint16_t *out = tile->codes + done;
        if (starts == 0) { /* the same result as below, in a loop that vectorizes */
            for (uint32_t i = 0; i < rows; i++)
                out[i] = *code;
            continue;
        }
        for (uint32_t i = 0; i < rows; i++, starts >>= 1) {
            code += starts & 1;
            out[i] = *code;
        }
    }
    return tile->codes;
}

/* Runs are slower to unpack, so they must save a quarter of the column. */
static bool runs_pay(uint32_t rows, uint32_t runs, uint32_t bits)
{
    return 4 * pgb_column_bytes(rows, runs, bits) <= 3 * pgb_column_bytes(rows, 0, bits);
}

uint32_t pgb_count_runs(const uint8_t *plain, uint32_t rows, uint32_t bits)
{
    struct pgb_code_tile tile;
    uint32_t runs = 1;
    /* Tiles overlap by one row, so that every pair of neighbours is compared. */
    for (uint32_t first = 0; first + 1 < rows && runs_pay(rows, runs, bits);
         first += PGB_TILE_CODES - 1) {
        const uint32_t count = (uint32_t)pgb_min(PGB_TILE_CODES, rows - first);
        const uint16_t *codes = pgb_read_codes(plain, bits, first, count, &tile);
        for (size_t i = 1; i < count; i++)
            runs += codes[i] != codes[i - 1];
    }
    return runs_pay(rows, runs, bits) ? runs : 0;
}

void pgb_encode_runs(const uint8_t *plain, uint32_t rows, uint32_t bits, uint8_t *encoded)
{
    struct pgb_run_group *group = (struct pgb_run_group *)encoded;
    uint8_t *run_codes = encoded + pgb_run_group_bytes(rows, 1);
    struct pgb_code_tile tile;
    struct pgb_code_tile pending; /* the codes of the runs from number `written` on */
    uint32_t written = 0;
    uint32_t runs = 0;
    uint32_t previous = UINT32_MAX;
    for (uint32_t first = 0; first < rows; first += PGB_RUN_GROUP_ROWS, group++) {
        const uint32_t count = (uint32_t)pgb_min(PGB_RUN_GROUP_ROWS, rows - first);
        const uint16_t *codes = pgb_read_codes(plain, bits, first, count, &tile);
        group->runs_before = runs;
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t starts = codes[i] != previous;
            group->starts[i / 32] |= starts << i % 32;
            pending.codes[runs - written] = codes[i];
            previous = codes[i];
            runs += starts;
        }
        /* Writes start at a multiple of 8 codes, so the last few stay pending and are rewritten. */
        pgb_write_codes(run_codes, bits, written, runs - written, &pending);
        const uint32_t whole = (runs - written) / 8 * 8;
        memmove(pending.codes, pending.codes + whole, 8 * sizeof *pending.codes);
        written += whole;
    }
}
