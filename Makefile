PYTHON ?= python3
BIN := .venv/bin
DEMO := --data synthetic-demo --where split=test --model runs/demo --fmr 1e-3

.PHONY: install demo lint test bench bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv/installed-bench: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	touch $@

demo: .venv/installed
	@printf '\n1. Train a matcher on cartoon faces, most of whom keep one style\n\n'
	bin/train --config configs/demo.py --eval.path None
	@printf '\n2. Find its hair bias, and show that the beard is the cause\n\n'
	bin/evaluate $(DEMO) --counterfactual --examples --out runs/demo/audit
	@printf '\n3. Reduce the bias, without training again\n\n'
	bin/mitigate $(DEMO) --out runs/demo/correction

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: .venv/installed-bench
	$(BIN)/python -m benchmarks.gpu $(ARGS)
