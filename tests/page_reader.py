"""Reads a page file as docs/page-file.md describes it, with none of pageboost's code."""

import ctypes
import io
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np

NO_COLUMN = 0xFFFFFFFF
SECTOR = 4096
BLOCK = 2**20

lz4 = ctypes.CDLL("liblz4.so.1")
xxhash = ctypes.CDLL("libxxhash.so.0")
xxhash.XXH3_64bits.restype = xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64


def checksum_of(part):
    return xxhash.XXH3_64bits(part, ctypes.c_size_t(len(part)))


def checked(content, offset, length, checksum):
    part = content[offset : offset + length]
    assert checksum_of(part) == checksum
    return part


def digest_of(section):
    total = 0
    for number, row in enumerate(section if section.size else []):
        seed = ctypes.c_uint64(number * 0x9E3779B97F4A7C15)
        total += xxhash.XXH3_64bits_withSeed(row.tobytes(), ctypes.c_size_t(len(row)), seed)
    return total % 2**64


def round_up(count, unit):
    return -(-count // unit) * unit


class Fields(io.BytesIO):
    def take(self, form):
        values = struct.unpack(f"<{form}", self.read(struct.calcsize(f"<{form}")))
        return values if len(values) > 1 else values[0]

    def floats(self, count):
        return np.frombuffer(self.read(4 * count), "<f4")

    def text(self):
        return self.read(self.take("I")).decode()

    def column(self):
        position, name, flags = self.take("I"), self.text(), self.take("B")
        levels = [self.text() for _ in range(self.take("I"))]
        there = position != NO_COLUMN
        return SimpleNamespace(there=there, name=name, categorical=flags & 1, levels=levels)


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
        self.sections = self.read_pages(index, content, sum(extents[:2]))
        bins, labels, weights, margins, members = self.sections
        assert header.read() == index.read() == b""
        self.codes = self.decode(bins)
        self.labels = labels if self.label_bytes == 1 else labels.view("<f4")
        self.weights, self.margins = weights.view("<f4"), margins.view("<f4")
        self.members = members.view("<u2")

    def read_header(self, header):
        count, self.max_bin, self.label_bytes, self.row_entries, _ = header.take("5I")
        self.missing, self.date_format = header.text(), header.text()
        self.loose_spelling, self.absent_is_zero, is_libsvm = header.take("3?")
        _, self.index_base, self.least_index = header.take("?II") if is_libsvm else [None] * 3
        self.label, weight, _, group = (header.column() for _ in range(4))
        margins = [header.column() for _ in range(header.take("I"))]
        self.features = {}
        for _ in range(count):
            feature = header.column()
            feature.bins, feature.has_missing, feature.bits = header.take("HBB")
            feature.name = feature.name or f"f{len(self.features)}"
            self.features[feature.name] = feature
        for feature in self.features.values():
            if not feature.categorical:
                feature.cuts = header.floats(max(feature.bins - 1, 0))
        bits = sum(feature.bits for feature in self.features.values())
        self.packed_bytes = round_up(max(bits, 1), 32) // 8
        self.strides = [self.packed_bytes + 4 * self.row_entries, self.label_bytes]
        self.strides += [4 * weight.there, 4 * len(margins), 4 * group.there]

    def read_summary(self, index):
        self.least, self.greatest, _ = ((index.take("f"), index.text()) for _ in range(3))
        self.weighted_sum, self.weight_sum, self.group_weight_sum = index.take("3d")
        self.distinct = index.floats(index.take("I"))
        *self.digests, self.groups = index.take("6Q")
        self.first_group_id, self.last_group_id = index.take("2Q")

    def read_pages(self, index, content, offset):
        """Returns each section's bytes as a matrix with one row per data row."""
        sections = [bytearray() for _ in self.strides]
        self.page_rows, self.stored_blocks = [], []
        for _ in range(index.take("Q")):
            self.page_rows.append(rows := index.take("I"))
            for section, stride in zip(sections, self.strides, strict=True):
                for done in range(0, rows * stride, BLOCK):
                    size = min(BLOCK, rows * stride - done)
                    offset = round_up(offset, SECTOR)
                    block = checked(content, offset, *index.take("IQ"))
                    offset += len(block)
                    self.stored_blocks.append(block)
                    if len(block) < size:
                        raw = ctypes.create_string_buffer(size)
                        assert lz4.LZ4_decompress_safe(block, raw, len(block), size) == size
                        block = raw.raw
                    section += block
        return [
            np.array(section, np.uint8).reshape(sum(self.page_rows), stride)
            for section, stride in zip(sections, self.strides, strict=True)
        ]

    def decode(self, rows):
        codes = {}
        entries = rows[:, self.packed_bytes :].copy().view("<u4").astype(np.int64)
        bit = first_entry = 0
        for feature in sorted(self.features.values(), key=lambda feature: -feature.bits):
            if feature.bits:
                code = rows[:, bit // 8].astype(int) >> bit % 8 & 2**feature.bits - 1
                bit += feature.bits
            else:
                own = np.where(entries >= first_entry, entries - first_entry, feature.bins)
                code = own.min(axis=1, initial=feature.bins)
                first_entry += feature.bins
            codes[feature.name] = np.where(code < feature.bins, code, -1)
        return codes
