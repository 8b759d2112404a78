# PYTHON=python3.12 selects another interpreter than that of .python-version.
export PYTHON
# Each of the tests' new interpreters would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE
VENV ?= .venv
DATA ?= ../shared/data
OUT := out
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install
RECIPES := models/pavescout_models/recipes
WEIGHTS := models/pavescout_models/weights

.PHONY: demo test test-all test-unit test-python312 lint compile bench bench-all bench-sync accuracy faults experiment
.PHONY: model marking-detector marking-segmenter wheel bundle install-service venv

demo: $(VENV)/.base
	$(BIN)/pavescout demo --out $(OUT)/demo

test: lint test-all

# Three workers fill two cores, since daemon tests spend most of their time waiting.
test-all: $(VENV)/.bench
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-unit: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 tests/unit

# The Jetson's Python version.
test-python312:
	$(MAKE) PYTHON=python3.12 VENV=.venv312 test

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# pip compiles what it installs, but not an editable package.
compile: $(VENV)/.base
	$(BIN)/python -m compileall -q edge export models

bench: $(VENV)/.bench compile
	$(BIN)/python -m benchmarks.speed $(DATA)

bench-all: $(VENV)/.bench compile bench-sync
	$(BIN)/python -m benchmarks.speed $(DATA) --rounds 3 --full
	$(BIN)/python -m benchmarks.large
	$(BIN)/python -m benchmarks.commands $(DATA)
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.growth

bench-sync: $(VENV)/.dev
	$(BIN)/python -m benchmarks.sync speed

accuracy: $(VENV)/.dev
	$(BIN)/python -m benchmarks.simulated_cracks
	$(BIN)/python -m benchmarks.real_cracks $(DATA)
	$(BIN)/python -m benchmarks.drawn_cracks $(DATA)
	$(BIN)/python -m benchmarks.assessed_area $(DATA)
	$(BIN)/python -m benchmarks.width_cracks
	$(BIN)/python -m benchmarks.patches $(DATA)
	$(BIN)/python -m benchmarks.simulated_markings
	$(BIN)/python -m benchmarks.real_markings $(DATA)
	$(BIN)/python -m benchmarks.wear
	$(BIN)/python -m benchmarks.alignment
	$(BIN)/python -m benchmarks.refinement
	$(BIN)/python -m benchmarks.real_geometry
	$(BIN)/python -m benchmarks.condition
	$(BIN)/python -m benchmarks.precision $(DATA)
	$(BIN)/python -m benchmarks.papers

faults: $(VENV)/.dev
	$(BIN)/python -m benchmarks.sequences --seeds 0 2000
	$(BIN)/python -m benchmarks.kills --seeds 0 1000
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.sync kills

# TRAIN holds further options, such as --steps 50.
model: $(VENV)/.dev
	$(BIN)/pavescout train $(DATA) --recipe $(RECIPES)/cracks.toml --out $(OUT)/model $(TRAIN)
	cp $(addprefix $(OUT)/model/cracks.,onnx int8.onnx json safetensors) $(WEIGHTS)

marking-detector marking-segmenter: $(VENV)/.dev
	$(BIN)/pavescout train $(DATA) --task $@ --recipe $(RECIPES)/$@.toml --out $(OUT)/$@
	cp $(addprefix $(OUT)/$@/$@.,onnx json safetensors) $(WEIGHTS)

experiment: $(VENV)/.dev
	$(BIN)/python -m benchmarks.sealed_cracks $(DATA)

wheel: $(VENV)/.base
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

bundle: $(VENV)/.base
	$(BIN)/python systemd/bundle.py $(if $(ARCH),--arch $(ARCH)) $(if $(PY),--python $(PY))

install-service:
	sh systemd/install.sh

# An environment of another Python version is replaced, together with its stamp files.
venv:
	@sh systemd/create-venv.sh $$(cat .python-version) $(VENV)

$(VENV)/pyvenv.cfg: venv ;

$(VENV)/.base: pyproject.toml $(VENV)/pyvenv.cfg
	$(INSTALL) --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/pyvenv.cfg
	$(INSTALL) --quiet --editable '.[dev,export,laptop,train]'
	touch $@ $(VENV)/.base

# Ultralytics brings a second OpenCV, which would overwrite ours, so it is installed separately.
$(VENV)/.bench: $(VENV)/.dev
	$(INSTALL) --quiet --upgrade --no-deps --target $(VENV)/peer 'ultralytics>=8.4.277,<8.5' 'sahi>=0.17,<0.18'
	$(INSTALL) --quiet matplotlib pyyaml requests tqdm
	touch $@
