"""The readers' limits. Each lies well above real use, and a file past one is refused."""

MAX_LINE_CHARS = 1024 * 1024  # also of a quoted cell that spans lines
MAX_COLUMNS = 4096
MAX_EXPANSION = 500  # bytes out for each compressed byte, once past FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 64 * 1024 * 1024
MAX_XLSX_PART_BYTES = 256 * 1024 * 1024  # of all but the sheets: those parts are held in memory
MAX_ROW_GROUP_BYTES = 4 * 1024**3  # Parquet, uncompressed

BLOCK_CHARS = 2 * 1024 * 1024
BATCH_ROWS = 256 * 1024
BATCH_CELLS = 8 * 1024 * 1024
KEPT_REJECTIONS = 100


def batch_rows(columns: int, cells: int = BATCH_CELLS) -> int:
    return max(1, min(BATCH_ROWS, cells // max(columns, 1)))
