"""Writes the Parquet files that the tests read, with pyarrow, into the folder that is given."""

import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa  # type: ignore[import-not-found]
import pyarrow.parquet as pq  # type: ignore[import-not-found]

folder = Path(sys.argv[1])


def save(name: str, table: pa.Table, **options: object) -> None:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, folder / name, **options)


numbers = range(30_000)
readings = pa.table(
    {
        "Unused": pa.array(numbers, pa.duration("s")),
        " Celsius": pa.array([n / 4 for n in numbers], pa.float32()),
        "TIME": pa.array([n * 1_000 + 999 for n in numbers], pa.timestamp("us", "Europe/Oslo")),
        "Sensor ID": pa.array([f"s{n % 7}" for n in numbers]).dictionary_encode(),
        "note": pa.array([f"note {n}" if n % 3 == 0 else None for n in numbers], pa.large_string()),
    }
)
for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
    save(f"readings/{codec}", readings, compression=codec, row_group_size=17_000)
save("readings/v1", readings, version="1.0", store_schema=False, data_page_size=2_000)
save("readings/v2", readings, data_page_version="2.0", write_page_index=True)
save("readings/checked", readings, write_page_checksum=True, compression="none")
save("readings/spark", readings, use_deprecated_int96_timestamps=True, store_schema=False)
encodings = {" Celsius": "BYTE_STREAM_SPLIT", "TIME": "DELTA_BINARY_PACKED"}
encodings["note"] = "DELTA_BYTE_ARRAY"
save("readings/delta", readings, use_dictionary=False, column_encoding=encodings)

noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
units = {unit: pa.array([noon], pa.timestamp(unit, "UTC")) for unit in ["s", "ms", "us", "ns"]}
local = {"local": pa.array([datetime(2026, 3, 1, 13)], pa.timestamp("ns"))}
save("times", pa.table(units | local | {"day": [date(2026, 3, 1)], "clock": [time(12, 30)]}))
far = [datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
save("far", pa.table({"time": far}), use_deprecated_int96_timestamps=True, store_schema=False)

item = pa.struct([("Name", pa.string()), ("unused", pa.int8()), ("price", pa.decimal128(9, 2))])
items = [[{"Name": "tea", "unused": 1, "price": Decimal("3.50")}], []]
nested = pa.table(
    {
        "items": pa.array(items, pa.large_list(item)),
        "counts": pa.array([[("a", 1), ("b", None)], None], pa.map_(pa.string(), pa.uint16())),
        "point": pa.array([[1.0, 2.0], [3.0, 4.0]], pa.list_(pa.float64(), 2)),
        "total": pa.array([Decimal("-12.5"), Decimal(7)], pa.decimal256(50, 10)),
        "digest": pa.array([b"\x00\xff", b"ab"], pa.binary(2)),
        "nothing": pa.nulls(2),
    }
)
save("nested/new", nested)
save("nested/old", nested, use_compliant_nested_type=False, store_decimal_as_integer=True)
save("nested/bare", nested, store_schema=False)
deep = pa.array([1])
for _ in range(63):
    deep = pa.StructArray.from_arrays([deep], ["a"])
save("deep", pa.table({"a": deep}), store_schema=False)
save("nested/empty", nested.slice(0, 0))
