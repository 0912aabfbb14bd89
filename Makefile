PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint docs dist check-wheel check-sources bench bench-large calibration

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# A dependency group of pyproject.toml, so that the demo need not wait for the test tools.
.venv/.group-%: $(INSTALLED)
	$(BIN)/pip install --quiet --group $*
	touch $@

demo: $(INSTALLED)
	$(BIN)/crossblock demo --out out/demo

# One BLAS thread a worker: the tests are small, and workers would fight over the cores.
test: .venv/.group-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto src tests $(ARGS)

lint: .venv/.group-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# --strict catches broken links, but a faulty docstring only prints a line that starts with griffe.
docs: .venv/.group-docs
	log=$$(PATH="$(CURDIR)/$(BIN):$$PATH" zensical build --clean --strict 2>&1); status=$$?; \
	echo "$$log"; [ $$status = 0 ] && ! echo "$$log" | grep -qiE '^griffe|warning'

# The wheel is built from the source archive, so it shows that both are whole.
dist: .venv/.group-dist
	rm -rf dist
	$(BIN)/python -m build --quiet

check-wheel: dist
	PYTHON=$(PYTHON) .ci/check-install "$(CURDIR)"/dist/*.whl

check-sources: dist
	PYTHON=$(PYTHON) .ci/check-install "$(CURDIR)"/dist/*.tar.gz
	PYTHON=$(PYTHON) .ci/check-install "git+file://$(CURDIR)"

# ikpls is pure Python and runs on 3.15, though its metadata does not say so.
bench: .venv/.group-dev
	$(BIN)/pip install --quiet plskit prince pyplsc
	$(BIN)/pip install --quiet --ignore-requires-python ikpls
	$(BIN)/python -m benchmarks $(ARGS)

calibration: .venv/.group-dev
	$(BIN)/python -m benchmarks.calibration $(ARGS)

bench-large: .venv/.group-dev
	$(BIN)/python -m benchmarks.large $(ARGS)
