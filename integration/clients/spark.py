"""Spark writes and reads partitioned Parquet, with its event log on the cluster: spark.py URL."""

import sys

from pyspark.sql import SparkSession

url = sys.argv[1]
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.eventLog.enabled", "true")
    .config("spark.eventLog.compress", "false")
    .config("spark.eventLog.rolling.enabled", "false")
    .config("spark.eventLog.dir", f"{url}/events")
    .getOrCreate()
)
rows = spark.range(300_000).selectExpr(
    "id", "md5(string(id)) as text", "concat('día 10:', id % 3) as part"
)
for mode in ["errorifexists", "overwrite"]:
    rows.write.mode(mode).partitionBy("part").parquet(f"{url}/table")
found = spark.read.parquet(f"{url}/table").select(*rows.columns)
assert found.count() == 300_000
assert found.exceptAll(rows).isEmpty()
assert found.where("part = 'día 10:1'").count() == 100_000
spark.stop()
