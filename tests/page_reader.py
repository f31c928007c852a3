"""Reads a page file as docs/page-file.md describes it, with none of pageboost's code."""

import ctypes
import io
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np

NO_COLUMN = NO_ENTRY = 0xFFFFFFFF
SECTOR = 4096
RUN_GROUP_ROWS = 96

lz4 = ctypes.CDLL("liblz4.so.1")
xxhash = ctypes.CDLL("libxxhash.so.0")
xxhash.XXH3_64bits.restype = xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64


def checksum_of(part):
    return xxhash.XXH3_64bits(part, ctypes.c_size_t(len(part)))


def checked(content, offset, length, checksum):
    part = content[offset : offset + length]
    assert checksum_of(part) == checksum
    return part


def decompress(block, size):
    if len(block) == size:
        return block
    raw = ctypes.create_string_buffer(size)
    assert lz4.LZ4_decompress_safe(block, raw, len(block), size) == size
    return raw.raw


def digest_of(section):
    total = 0
    for number, row in enumerate(section):
        seed = ctypes.c_uint64(number * 0x9E3779B97F4A7C15)
        if row.size:
            total += xxhash.XXH3_64bits_withSeed(row.tobytes(), ctypes.c_size_t(row.nbytes), seed)
    return total % 2**64


def round_up(count, unit):
    return -(-count // unit) * unit


def unpack_bits(packed, count, width):
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")[: count * width]
    return bits.reshape(count, width) @ 2 ** np.arange(width)


class Fields(io.BytesIO):
    def take(self, form):
        values = struct.unpack(f"<{form}", self.read(struct.calcsize(f"<{form}")))
        return values if len(values) > 1 else values[0]

    def floats(self, count):
        return np.frombuffer(self.read(4 * count), "<f4")

    def chunk(self, size):
        return self.read(round_up(size, 16))[:size]

    def text(self):
        return self.read(self.take("I")).decode()

    def kept_column(self):
        column = self.column()
        column.arrow_format = self.text()
        return column

    def column(self):
        position, name, flags = self.take("I"), self.text(), self.take("B")
        levels = [self.text() for _ in range(self.take("I"))]
        there = position != NO_COLUMN
        return SimpleNamespace(
            there=there, position=position, name=name, categorical=flags & 1, levels=levels
        )


class PageFile:
    """`codes` has each feature's bins by its name, with -1 for missing."""

    def __init__(self, path):
        content = Path(path).read_bytes()
        magic, version, *extents, checksum = struct.unpack_from("<8s8Q", content)
        assert (magic, version) == (b"\x89PGB\r\n\x1a\n", 2)
        checked(content, 0, 64, checksum)
        header, index = (Fields(checked(content, *extents[at : at + 3])) for at in (0, 3))
        self.read_header(header)
        self.read_summary(index)
        self.pages = []
        offset = sum(extents[:2])
        for _ in range(index.take("Q")):
            offset = round_up(offset, SECTOR)
            self.pages.append(self.read_page(content, offset, *index.take("5IQ")))
            offset += len(self.pages[-1].stored)
        self.kept = self.read_kept(content, round_up(offset, SECTOR))
        assert header.read() == index.read() == b""

        self.page_rows = [page.rows for page in self.pages]
        if not self.pages:  # a shard without rows
            return
        self.codes = {
            name: np.concatenate([page.codes[name] for page in self.pages])
            for name in self.features
        }
        self.sections = [
            np.concatenate([page.sections[i] for page in self.pages]) for i in range(4)
        ]
        labels, weights, margins, members = self.sections
        self.labels = labels if self.label_bytes == 1 else labels.view("<f4")
        self.weights, self.margins = weights.view("<f4"), margins.view("<f4")
        self.members = members.view("<u2")

    def read_header(self, header):
        count, self.max_bin, self.label_bytes, self.row_entries, _ = header.take("5I")
        self.missing, self.date_format = header.text(), header.text()
        self.loose_spelling, self.absent_is_zero, is_libsvm = header.take("3?")
        _, self.index_base, self.least_index = header.take("?II") if is_libsvm else [None] * 3
        self.label, weight, upper, group = (header.column() for _ in range(4))
        margins = [header.column() for _ in range(header.take("I"))]
        extra_labels = 0 if upper.there else max(self.label_bytes // 4 - 1, 0)
        self.label_columns = [self.label, *(header.column() for _ in range(extra_labels))]
        self.features = {}
        for _ in range(count):
            feature = header.column()
            feature.bins, feature.has_missing, feature.bits, feature.width = header.take("HBBB")
            feature.end = header.tell()
            feature.name = feature.name or f"f{len(self.features)}"
            self.features[feature.name] = feature
        for feature in self.features.values():
            if not feature.categorical:
                feature.cuts = header.floats(max(feature.bins - 1, 0))
        bits = sum(feature.bits for feature in self.features.values())
        self.packed_bytes = round_up(max(bits, 1), 32) // 8
        self.strides = [self.label_bytes, 4 * weight.there, 4 * len(margins), 4 * group.there]
        first_entry = 0
        for feature in self.features.values():
            if not feature.bits:
                feature.first_entry, first_entry = first_entry, first_entry + feature.bins
        self.columns = [feature for feature in self.features.values() if feature.width]
        self.sparse = [feature for feature in self.features.values() if not feature.width]
        self.has_sparse_rows = self.row_entries and any(feature.bins for feature in self.sparse)

    def read_summary(self, index):
        self.least, self.greatest, _ = ((index.take("f"), index.text()) for _ in range(3))
        self.weighted_sum, self.weight_sum, self.group_weight_sum = index.take("3d")
        self.distinct = index.floats(index.take("I"))
        *self.digests, self.groups = index.take("6Q")
        self.first_group_id, self.last_group_id = index.take("2Q")
        self.remainders = [[index.take("d") for _ in range(index.take("B"))] for _ in range(3)]
        self.shards = index.take("I")
        self.shard, self.first_row, self.set_id = index.take("IQQ") if self.shards else (0, 0, 0)
        self.row_lengths = index.take("77Q") if self.has_sparse_rows else None
        self.kept_columns = [index.kept_column() for _ in range(index.take("I"))]
        blocks = index.take("Q") if self.kept_columns else 0
        self.kept_blocks = [index.take("4IQ") for _ in range(blocks)]

    def read_kept(self, content, offset):
        """Returns each kept column's cells, by its name or else its position. A null is None."""
        cells = [[] for _ in self.kept_columns]
        self.kept_offset, self.kept_stored = offset, b""
        for column, rows, size, length, checksum in self.kept_blocks:
            block = checked(content, offset + len(self.kept_stored), length, checksum)
            self.kept_stored += block
            *texts, rest = decompress(block, size).decode().split("\0")
            assert (len(texts), rest) == (rows, "")
            assert all(text[0] == "\1" for text in texts if text)
            cells[column] += [text[1:] if text else None for text in texts]
        return {c.name or c.position: own for c, own in zip(self.kept_columns, cells, strict=True)}

    def read_page(
        self, content, offset, rows, entries, blocks, stored_bytes, decoded_bytes, checksum
    ):
        chunks = 5 + len(self.columns)
        directory = Fields(checked(content, offset, 16 * blocks + 4 * chunks, checksum))
        stored = content[offset : offset + stored_bytes]
        page = SimpleNamespace(offset=offset, rows=rows, stored=stored, decoded=b"")
        at = len(directory.getvalue())
        for _ in range(blocks):
            size, length, checksum = directory.take("IIQ")
            block = checked(stored, at, length, checksum)
            at += length
            page.decoded += decompress(block, size)
        assert (at, len(page.decoded)) == (stored_bytes, decoded_bytes)
        page.counts = directory.take(f"{chunks}I")
        assert page.counts[4] == entries
        self.read_chunks(page, Fields(page.decoded))
        return page

    def read_chunks(self, page, chunks):
        """Sets the page's sections, each a matrix of bytes with one row per data row, and codes."""
        rows = page.rows
        page.sections = [
            np.frombuffer(chunks.chunk(rows * stride), np.uint8).reshape(rows, stride)
            for stride in self.strides
        ]
        page.codes = {feature.name: np.full(rows, -1) for feature in self.sparse}
        if self.has_sparse_rows:
            words = np.frombuffer(chunks.chunk(4 * (rows + 1 + page.counts[4])), "<u4").astype(int)
            owners, entries = (
                np.repeat(np.arange(rows), np.diff(words[: rows + 1])),
                words[rows + 1 :],
            )
            for feature in self.sparse:
                bins = entries - feature.first_entry
                own = (bins >= 0) & (bins < feature.bins)
                page.codes[feature.name][owners[own]] = bins[own]
        page.column_offsets = {}
        for feature, runs in zip(self.columns, page.counts[5:], strict=True):
            page.column_offsets[feature.name] = chunks.tell()
            groups = chunks.chunk(
                16 * round_up(rows, RUN_GROUP_ROWS) // RUN_GROUP_ROWS * bool(runs)
            )
            count = runs or rows
            packed = chunks.chunk(round_up(count * feature.width, 8) // 8)
            codes = unpack_bits(packed, count, feature.width)
            if runs:
                starts = np.frombuffer(groups, np.uint8).reshape(-1, 16)[:, 4:].tobytes()
                codes = codes[np.cumsum(unpack_bits(starts, rows, 1)) - 1]
            page.codes[feature.name] = np.where(codes < feature.bins, codes, -1)
        assert chunks.read() == b""

    def unpacked_rows(self, features, room):
        """Returns the bytes of ELLPACK rows of `features`, each padded to `room` entries."""
        rows = sum(self.page_rows)
        fields = np.zeros((rows, self.packed_bytes), np.uint8)
        entries = [np.full((rows, room), NO_ENTRY)]
        bit = 0
        for feature in sorted(features, key=lambda feature: -feature.bits):
            codes = self.codes[feature.name]
            if feature.bits:
                fields[:, bit // 8] |= (np.where(codes < 0, feature.bins, codes) << bit % 8).astype(
                    np.uint8
                )
                bit += feature.bits
            else:
                entries.append(np.where(codes < 0, NO_ENTRY, feature.first_entry + codes))
        entries = np.sort(np.column_stack(entries))[:, :room].astype("<u4")
        return np.hstack([fields, entries.copy().view(np.uint8)])

    def digest_of_bins(self):
        wide = sum(not feature.bits for feature in self.columns)
        stored = self.unpacked_rows(self.sparse, self.row_entries)[:, self.packed_bytes :].copy()
        entries = [row[row != NO_ENTRY] for row in stored.view("<u4")]
        return (digest_of(self.unpacked_rows(self.columns, wide)) + digest_of(entries)) % 2**64
