PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LAYERS := assets evaluators orchestration resources training

.PHONY: setup demo test test-fast lint speed quality

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[train,cluster,s3,dev]'
	touch $@

demo: $(READY)
	$(BIN)/rubricate learn examples/support_replies.yaml --out build/demo/rubric.yaml

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-fast: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# The peers have environments of their own.
.PRECIOUS: build/%/.ready
build/%/.ready: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

speed: $(READY) build/engines/.ready
	$(BIN)/python benchmarks/speed.py $(DATA) $(GGUF) build/engines/bin/python

quality: $(READY) build/optimisers/.ready
	$(BIN)/python -m benchmarks.quality $(DATA) $(OPTIONS)

# mypy and import-linter cannot follow the folders' mapping into one package, so it is laid out for them.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/types && mkdir -p build/types/rubricate
	cp -R api/. $(LAYERS) build/types/rubricate/
	MYPYPATH=build/types $(BIN)/mypy -p rubricate
	PYTHONPATH=build/types $(BIN)/lint-imports --no-cache
