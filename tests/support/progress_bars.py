"""What the program's and the package's progress bars must both draw, and a model of a terminal."""

# Each report of packing as (seconds, step, rows, fraction), with the line that it draws.
REPORTS = [
    ((0.0, "reading", 0, -1), None),
    ((0.9, "reading", 900, -1), None),  # the job is too short so far
    ((2.0, "reading", 25_000, -1), "reading 25k rows  12.5k rows/s"),
    ((2.05, "reading", 26_000, -1), None),  # too soon after the last
    ((3.0, "binning", 0, 0), "binning [--------------------] 0 rows"),
    (
        (5.0, "binning", 3_000_000, 0.25),
        "binning [#####---------------] 3M rows  1.5M rows/s  6 s left",
    ),
    ((10.0, "binning", 0, 0), "binning [--------------------] 0 rows"),  # the step starts again
    (
        (190.0, "binning", 1800, 0.5),
        "binning [##########----------] 1.8k rows  10 rows/s  3 min left",
    ),
    ((210.0, "binning", 4000, 1), "binning [####################] 4k rows  20 rows/s"),
]
LINES = [line for _, line in REPORTS if line]


def left_on_screen(shown):
    """Returns the lines that a terminal holds after it has been sent the bytes `shown`."""
    lines = []
    for sent in shown.decode().split("\r\n"):
        line = ""
        for part in sent.split("\r"):
            text, erases_rest, after = part.partition("\x1b[K")
            line = text + after if erases_rest else text + line[len(text) :]
        lines.append(line.rstrip())
    return lines
