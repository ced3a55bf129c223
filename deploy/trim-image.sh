#!/bin/sh
# Take out of a virtual environment what no daemon uses: deploy/trim-image.sh VENV
set -eu
python=$1/bin/python

# The notebook classes and `cordstream evaluate` need scikit-learn. Nothing else does.
"$python" -m pip uninstall --quiet --yes scikit-learn joblib threadpoolctl narwhals setuptools pip
cd "$("$python" -c 'import site; print(site.getsitepackages()[0])')"
find llvmlite numba numpy pyarrow scipy -type d -name tests -prune -exec rm -r {} +
rm -rf pyarrow/include pyarrow/includes pyarrow/src pyarrow/*flight*
rm -f pyarrow/libarrow_s3* pyarrow/libarrow_gcs* pyarrow/libarrow_azure*
for part in cluster datasets fftpack integrate interpolate io ndimage odr signal stats; do
  rm -rf "scipy/$part"
done

# A new version of a library may need one of those parts. Then the build must fail, not the daemon.
"$python" -c 'import numba, pyarrow.compute, pyarrow.csv, pyarrow.parquet
import scipy.optimize, scipy.sparse, scipy.special
assert numba.njit(lambda: 1)()'
