PYTHON ?= python3
BIN := .venv/bin

# Compiling every module of torch and transformers takes a minute, and few are ever imported.
# So each is compiled at its first import, and that has to be kept.
INSTALL := $(BIN)/python -m pip install --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-real check docs

demo: .venv/local.done
	$(BIN)/arena demo

test: .venv/dev.done
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

# Real models, a real vLLM server, Ray, Chromium and a fresh install. docs/development.md says what each needs.
# A file's tests share its servers. Two files run at once, each with half of the cores.
test-real: .venv/dev.done
	OMP_NUM_THREADS=$$((($$(getconf _NPROCESSORS_ONLN) + 1) / 2)) $(BIN)/pytest -m real -n 2 --dist loadfile -rs --durations 10

check: .venv/dev.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.done
	$(BIN)/python -m tests.cli_reference > docs/cli.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/local.done: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[local,view]"
	touch $@

.venv/dev.done: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[local,mesh,video,view,ray,dev]"
	touch $@
