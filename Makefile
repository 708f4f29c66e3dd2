PYTHON ?= python3
NEWEST ?= 3.15
BIN := .venv/bin
# The tests that need no framework. The slowest run only in `make test`.
CORE := $(filter-out tests/adapters/ tests/project/ tests/catalogue/ tests/__pycache__/,$(wildcard tests/*/)) \
	--ignore=tests/kernels/test_processes.py --ignore-glob="tests/inputs/test_containers*.py" \
	--ignore=tests/batching/test_lengths.py
# Only `make test` runs each framework on one and three ranks too, and Lightning under its other name.
TWO_RANKS := -k "not 1-check and not 3-check and not pytorch_lightning-check"

.PHONY: environments demo test lint test-bounds test-megengine test-newest test-oldest bench bench-matrix

environments: .venv/ready .venv-newest/ready .venv-oldest/ready .venv-megengine/ready .venv-demo/ready

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py $(LABELS)

test: .venv/ready
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n 2 $(CORE)

# Two runs, because importing MegEngine makes the CPU flush subnormal floats, which hypothesis refuses.
test-megengine: .venv-megengine/ready
	.venv-megengine/bin/python -c "import megengine"
	.venv-megengine/bin/python -m pytest -n 2 --dist loadfile $(CORE)
	.venv-megengine/bin/python -m pytest tests/adapters/megengine tests/core/test_streams.py

# Its libraries are those of `make test`, so it runs what a new Python could change: streams, pickles and call stacks.
test-newest: .venv-newest/ready
	.venv-newest/bin/python -m pytest -n 2 --dist loadfile $(TWO_RANKS) tests/core/test_streams.py tests/running \
		tests/inputs/test_groups.py tests/inputs/test_habits.py tests/tokens/test_columns.py tests/adapters \
		--ignore=tests/adapters/torch/hosts/test_changed_frameworks.py

# The oldest versions that the extras allow. Megatron has a wheel for this Python, so its windows are compared here.
test-oldest: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest -n 2 --dist loadfile $(TWO_RANKS) tests/adapters/torch tests/running \
		tests/core/test_streams.py tests/tokens/test_megatron.py

bench: .venv/bench-ready
	$(BIN)/python -m pytest benchmarks -q --benchmark-quiet

bench-matrix: .venv/bench-ready
	$(BIN)/python benchmarks/matrix.py

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e .
	touch $@

# Grain and Keras's h5py have no build for the newest Python yet, so .python-version names the one before.
.venv/ready: pyproject.toml .python-version
	sh .ci/make-env $$(cat .python-version) $(@D)
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

.venv/bench-ready: .venv/ready
	$(BIN)/python -m pip install -q -e ".[bench]"
	touch $@

.venv-megengine/ready: pyproject.toml
	sh .ci/make-env 3.10 $(@D)
	$(@D)/bin/python -m pip install -q -e ".[megengine,test]" "megengine==1.13.*" "numba==0.60.*" pytest-xdist
	touch $@

.venv-newest/ready: pyproject.toml
	sh .ci/make-env $(NEWEST) $(@D)
	$(@D)/bin/python -m pip install -q -e ".[test,lightning,torchdata,transformers]" pytest-xdist
	touch $@

# conda-forge has a small CPU build of torch. Without micromamba, pip fetches the large one.
.venv-oldest/ready: pyproject.toml
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/$(@D)" -c conda-forge python=3.10 pytorch-cpu=2.6 pip; \
	else sh .ci/make-env 3.10 $(@D); fi
	$(@D)/bin/python -m pip install -q -e ".[test]" pytest-xdist "torch==2.6.*" "accelerate==1.9.0" \
		"lightning==2.5.0" "pytorch-lightning==2.5.0" "torchdata==0.11.0" "transformers==5.3.0"
	$(@D)/bin/python -m pip install -q --no-deps --only-binary :all: "megatron-core==0.16.*"
	touch $@
