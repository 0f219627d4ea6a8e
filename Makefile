# Each target makes its own environment on first use. `make test PYTHON=python3.13` picks the interpreter.
PYTHON ?= python3
DEMOS ?= polynomial xor linear_neuron classifier

.PHONY: demo test lint bench clean
.PRECIOUS: .venv-%/ready

demo: .venv-demos/ready
	@for demo in $(DEMOS); do printf '\n== %s\n' $$demo; .venv-demos/bin/python demos/$$demo.py || exit; done
	@printf '\nTheir plots and graphs are in demos/output.\n'

# One BLAS thread each, or the two workers spend their time waiting for each other's.
test: .venv-dev/ready
	OPENBLAS_NUM_THREADS=1 .venv-dev/bin/python -m pytest -n 2 $(ARGS)

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv-demos .venv-dev .venv-bench build dist *.egg-info demos/output

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
