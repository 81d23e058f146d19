"""Inputs as Spark writes them: its own pages, dictionaries and statistics, and INT96 times."""

import shutil
from pathlib import Path

from deltalake import DeltaTable

from harness import peers


def rewrite(path: Path, scratch: Path) -> None:
    """Replaces a table, or one Parquet file, by the same rows in as many files."""
    spark, old = peers.start_spark(scratch), path.rename(scratch / path.name)
    for setting in "maxPartitionBytes", "openCostInBytes":  # One task, and so one new file, for each old one.
        spark.conf.set(f"spark.sql.files.{setting}", "1t")
    if old.is_dir():
        rows, columns = spark.read.format("delta").load(str(old)), DeltaTable(old).metadata().partition_columns
        rows.write.format("delta").partitionBy(columns).save(str(path))
    else:
        spark.read.parquet(str(old)).coalesce(1).write.parquet(str(scratch / "new"))
        [new] = (scratch / "new").glob("*.parquet")
        shutil.move(new, path)
    spark.stop()
