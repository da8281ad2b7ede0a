PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test cluster browser check demo

install: .venv/installed

# timm goes in without torchvision, which its test has no use for and which does not suit every build of PyTorch.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --no-deps timm
	$(BIN)/python -m compileall -q src
	touch $@

test: install
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --ignore tests/browser --ignore tests/cluster

# It starts two Ray nodes on loopback.
cluster: install
	$(BIN)/python -m pytest -q tests/cluster

# It needs `chromium` on the PATH.
browser: install
	$(BIN)/python -m pytest -q tests/browser

check: install
	$(BIN)/ruff check src tests benchmarks
	$(BIN)/ruff format --check src tests benchmarks
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: install
	$(BIN)/warmfeed demo
