BIN := .venv/bin
LOCK := requirements.lock
BIOME := npx --yes @biomejs/biome@2.6.12

# uv provides the interpreter in .python-version. Without uv on the PATH, it is installed under .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints $(LOCK) --editable

.PHONY: serve test kernels lint format bench lock

serve: .venv/with-service
	$(BIN)/ensemblery serve $(ARGS)

test: kernels
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# Compiles the kernels once, before the test processes start.
kernels: .venv/with-dev
	$(BIN)/python -c "from ensemblery.ensembles.warm_up import *; warm_up_fitting(); warm_up_prediction()"

lint: .venv/with-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

format: .venv/with-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIOME) check --write

# Installs the peers that the programs in benchmarks/ compare with.
bench: .venv/with-bench

# Upgrades every dependency to its latest compatible release.
lock: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --upgrade --no-header --no-annotate -o $(LOCK)

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/python -m pip install --quiet --disable-pip-version-check uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/with-service: pyproject.toml $(LOCK) .venv/pyvenv.cfg | $(UV)
	$(INSTALL) .
	touch $@

.venv/with-%: pyproject.toml $(LOCK) .venv/pyvenv.cfg | $(UV)
	$(INSTALL) ".[$*]"
	touch $@
