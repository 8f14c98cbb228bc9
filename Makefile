PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test checksums

demo: .venv/installed
	$(BIN)/atlas demo

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# Run after changing a bundled model or example.
checksums:
	sha256sum src/atlas/models/bundled/* > checksums/models.sha256
	sha256sum src/atlas/examples/* > checksums/examples.sha256

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[test,cluster]"
	touch $@
