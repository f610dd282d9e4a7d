#!/bin/sh
# The one-shot job of docker-compose.yml: simulate a table in the S3 store, fit it, and show the edges.
set -eu
jobs="$(dirname "$0")/../../jobs"
table="s3a://lake/simulated/$(date +%s)"
python -c "
import os
from pyarrow import fs
fs.S3FileSystem(endpoint_override=os.environ['S3_ENDPOINT'], region='us-east-1', allow_bucket_creation=True).create_dir('lake')"
spark-submit --master "$SPARK_MASTER_URL" "$jobs/simulate.py" --out "$table" --graph grid --variables 36
spark-submit --master "$SPARK_MASTER_URL" "$jobs/fit.py" "$table/data" --out s3a://lake/demo
