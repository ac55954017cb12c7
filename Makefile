PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DATA := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/flametwin
OPENFOAM := $(or $(FLAMETWIN_OPENFOAM),$(DATA)/openfoam)

.PHONY: demo install test lint bench openfoam pyfluent

demo: install
	$(BIN)/flametwin demo

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Hours. ARGS="--dry-run" lists the runs, and ARGS="readers sensors" takes only those scripts.
bench: install
	$(BIN)/python benchmarks/everything.py $(ARGS)

openfoam:
	@if [ -x "$(OPENFOAM)/bin/blockMesh" ]; then echo "OpenFOAM is in $(OPENFOAM)"; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(OPENFOAM)" --override-channels --channel conda-forge openfoam=2412; \
	else echo "micromamba is not on the PATH; install it, or source an OpenFOAM of your own" >&2; exit 1; fi

# PyFluent needs an older pandas than flametwin does, so it gets an environment of its own.
pyfluent:
	$(PYTHON) -m venv "$(DATA)/pyfluent"
	"$(DATA)/pyfluent/bin/pip" install --quiet --no-compile ansys-fluent-core==0.43.0
