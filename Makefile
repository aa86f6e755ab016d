PYTHON ?= python3
BIN := .venv/bin
# Some machines hold OpenBLAS to old kernels, which would slow the peers.
NATIVE_BLAS := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: demo test lint published bench

demo: .venv/with-all
	$(BIN)/python docs/demo.py
	$(BIN)/python -c "from sklearn.datasets import load_diabetes as load; \
		load(as_frame=True, scaled=False).frame.to_csv('.venv/diabetes.csv', index=False)"
	$(BIN)/fastcv .venv/diabetes.csv --target target --categorical sex

test: .venv/with-dev
	$(BIN)/python -m pytest -q

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

published: .venv/with-dev
	$(BIN)/python -m tests.published $(DATA)

bench: .venv/with-bench
	$(NATIVE_BLAS) $(BIN)/python -m pytest benchmarks

.venv/with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
