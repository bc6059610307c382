PYTHON ?= python$(shell cat .python-version)
VENV := .venv
INSTALLED := $(VENV)/installed

.PHONY: install demo test lint

install: $(INSTALLED)

demo: $(INSTALLED)
	$(VENV)/bin/nidsmon demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2

lint: $(INSTALLED)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
