PYTHON ?= python3
BIN := .venv/bin
# A file's tests stay on one worker, so what they share is made once.
PARALLEL := -n auto --dist loadfile

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo demo-quick test test-long test-real lint bench docs

demo: .venv/with-local
	$(BIN)/antiphon demo

demo-quick: .venv/with-base
	$(BIN)/antiphon demo --quick

test: .venv/with-everything
	$(BIN)/pytest $(PARALLEL) -m "not real and not long"

test-long: .venv/with-everything
	$(BIN)/pytest $(PARALLEL) -m "long and not real"

test-real: .venv/with-everything
	ANTIPHON_COLD_STARTS=1 $(BIN)/pytest -m real

lint: .venv/with-everything
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright

docs: .venv/with-everything
	$(BIN)/python docs/write_api.py

bench: .venv/with-everything
	$(BIN)/python -m benchmarks.peers $(if $(PROTOCOL),--protocol $(PROTOCOL))

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Antiphon needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/with-base: EXTRAS := tui
.venv/with-local: EXTRAS := tui,local
# Smart Turn and Silero, from their makers. Only the model files are used.
.venv/with-local .venv/with-everything: MODELS := pipecat-ai==1.19.0 silero-vad==6.3
.venv/with-everything: EXTRAS := tui,local,mcp,otel,postgres,silero,vertex,dev
.venv/with-%: pyproject.toml Makefile | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	$(if $(MODELS),$(BIN)/python -m pip install --quiet --no-deps $(MODELS))
	@touch $@
