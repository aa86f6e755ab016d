PYTHON ?= python3
BIN := .venv/bin
# Some machines hold OpenBLAS to old kernels, which would slow the peers.
NATIVE := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
ifeq ($(shell uname -m),x86_64)
AVX2 := OPENBLAS_CORETYPE=Haswell NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=
endif
BENCH := FASTCV_DATA=$(DATA) $(BIN)/python -m pytest -q benchmarks --benchmark-columns=min,rounds

.PHONY: demo test lint published bench bench-quick sweep figures examples docs

demo: .venv/with-all
	$(BIN)/python docs/demo.py
	$(BIN)/python -c "from sklearn.datasets import load_diabetes as load; \
		load(as_frame=True, scaled=False).frame.to_csv('.venv/diabetes.csv', index=False)"
	$(BIN)/fastcv .venv/diabetes.csv --target target --categorical sex

# With a process on each core, BLAS's own threads would only wait for each other.
test: .venv/with-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

published: .venv/with-dev
	$(BIN)/python -m tests.published $(DATA)

bench: .venv/with-bench
	mkdir -p .benchmarks
	$(NATIVE) $(BENCH) --benchmark-json=.benchmarks/native.json
	$(NATIVE) $(AVX2) $(BENCH) -m quick --benchmark-json=.benchmarks/avx2.json
	FASTCV_DATA=$(DATA) $(BIN)/python -m benchmarks.report .benchmarks/native.json .benchmarks/avx2.json
	$(NATIVE) $(BIN)/python -m benchmarks.memory
	$(NATIVE) $(BIN)/python -m benchmarks.threads

bench-quick: .venv/with-bench
	$(NATIVE) $(BENCH) -m quick --benchmark-autosave

sweep: .venv/with-bench
	$(NATIVE) $(BIN)/python -m benchmarks.sweep

figures: .venv/with-bench
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.simulations

examples: .venv/with-dev
	$(BIN)/python docs/render.py

docs: .venv/with-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

.venv/with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
