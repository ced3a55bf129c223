"""The `fit` peer: pandas, MiniBatchKMeans and SQLite. fit_script.py CSV DATABASE"""

import sqlite3
import sys

import numpy as np
import pandas as pd
from sklearn.cluster import MiniBatchKMeans

frame = (
    pd.read_csv(sys.argv[1], engine="pyarrow")
    .drop_duplicates("user", keep="last")
    .sort_values("user")
)
levels = np.ascontiguousarray(frame.iloc[:, 1:], np.uint8)
points = levels.astype(np.float32)
sample = points[:: max(1, len(points) // 50_000)]  # far faster, and as good
distances = MiniBatchKMeans(12, random_state=0).fit(sample).transform(points)
two = np.argpartition(distances, 1)[:, :2]
near, far = np.take_along_axis(distances, two, 1).T ** 2
blobs = levels.view(f"V{levels.shape[1]}").ravel().tolist()
rows = zip(
    frame["user"].tolist(), blobs, *two.T.tolist(), (far / (near + far)).tolist(), strict=True
)
with sqlite3.connect(sys.argv[2]) as database:
    database.execute("PRAGMA cache_size = -262144")
    database.execute(
        "CREATE TABLE users (id PRIMARY KEY, levels, first, second, weight) WITHOUT ROWID"
    )
    database.executemany("INSERT INTO users VALUES (?, ?, ?, ?, ?)", rows)
