PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
IMAGE ?= elbowroom
BUILD_IMAGE ?= docker build
HELM ?= helm
VERSION := $(shell sed -n 's/^appVersion: //p' charts/elbowroom/Chart.yaml)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Packages are compiled on first import. If that is not kept, each process that a test starts takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo check-safety test test-unit test-cluster test-operations soak lint docs generate pin release
.PHONY: lab-fetch lab-image lab-up lab-install lab-down record train
.PHONY: bench-read bench-predict bench-interference bench-onset bench-risk bench-placement record-risk record-placement
.PHONY: bench-whatif record-whatif bench-simulate record-simulate bench-tune record-tune bench-scale
.PHONY: bench-density record-density bench-advice record-advice

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-19s %s\n", $$1, $$2}' Makefile

demo: $(READY) ## Watch Elbowroom predict, resize and explain, on a throwaway real cluster
	@$(BIN)/python -m lab demo

check-safety: $(READY) ## Check that Steer harms no job that a blind eviction breaks; CASES="..." selects cases
	@$(BIN)/python -m lab check-safety $(CASES)

test: $(READY) ## Every check and test, the real cluster's included
	@$(MAKE) --no-print-directory --jobs=2 lab-fetch $(if $(ELBOWROOM_IMAGE),lab-image) lint test-unit
	@$(MAKE) --no-print-directory --jobs=2 --output-sync test-cluster test-operations
	$(BIN)/pytest tests/e2e

test-unit: $(READY) ## The quick tests, with no cluster and no Spark
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --dist=loadfile tests/unit

test-cluster: $(READY) ## The product against a real API server, log stores and a browser
	$(BIN)/pytest tests/cluster tests/servers tests/browser

test-operations: $(READY) ## The chart, the package, upgrades and faults
	$(BIN)/pytest tests/operations tests/packaging

soak: $(READY) ## Churn and random faults on a real API server, outside CI; SEED=1 MINUTES=30
	$(BIN)/pytest --quiet tests/soak
	$(BIN)/python -m tests.soak $(if $(SEED),--seed=$(SEED)) $(if $(MINUTES),--minutes=$(MINUTES))

lint: $(READY) docs ## ruff, strict mypy, the import layers and the links in the docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY) ## Build the manual in build/site, and fail on a broken link or anchor
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

generate: $(READY) ## Rewrite the CRDs and the reference pages from the code
	$(BIN)/python -m elbowroom.api.crds crds charts/elbowroom/crds
	$(BIN)/python -m tools.reference

pin: $(READY) ## Rewrite constraints.txt from what is installed in .venv
	$(BIN)/pip freeze --exclude-editable > constraints.txt

release: $(READY) ## Build the image IMAGE:VERSION, and the wheel, source archive and chart package in dist/
	$(BIN)/python -m build --outdir dist
	$(HELM) package charts/elbowroom --destination dist
	$(BUILD_IMAGE) --tag $(IMAGE):$(VERSION) .

lab-fetch: $(READY) ## Fill the lab's cache, which the other targets do when they need it
	@$(BIN)/python -m lab fetch

lab-image: lab-fetch ## Build the Dockerfile with buildah into the file ELBOWROOM_IMAGE, which labs then run
	@$(BIN)/python -m lab image $(or $(ELBOWROOM_IMAGE),$(error set ELBOWROOM_IMAGE to the file to write))

lab-up: $(READY) ## Start a lab that stays up
	@$(BIN)/python -m lab up

lab-install: $(READY) ## Install Elbowroom in that lab, with a Steer policy
	@$(BIN)/python -m lab install

lab-down: $(READY) ## Remove that lab
	@$(BIN)/python -m lab down

record: $(READY) ## Record the interference batches that are missing, about ten minutes each
	$(BIN)/python -m benchmarks.interference.record
	$(BIN)/python -m benchmarks.interference.record --held-out

record-risk: $(READY) ## Record the risk batches that are missing, about 12 minutes each
	$(BIN)/python -m benchmarks.risk.record

record-placement: $(READY) ## Record the placement batches that are missing, 15 to 35 minutes each
	$(BIN)/python -m benchmarks.placement.record

record-density: $(READY) ## Record the density batches that are missing, about 25 minutes each
	$(BIN)/python -m benchmarks.density.record

record-advice: $(READY) ## Record the planted problems and their advised fixes that are missing, under a minute each
	$(BIN)/python -m benchmarks.advice.record

record-whatif: $(READY) ## Record the what-if re-runs that are missing, about three minutes each
	$(BIN)/python -m benchmarks.whatif.record

record-simulate: $(READY) ## Record the simulator's batches that are missing, about ten minutes each
	$(BIN)/python -m benchmarks.simulate.record

record-tune: $(READY) ## Record the tuning batches that are missing, about five minutes each
	$(BIN)/python -m benchmarks.tune.record
	$(BIN)/python -m benchmarks.tune.repairs

train: $(READY) ## Retrain the shipped detector on the committed recordings
	$(BIN)/python -m benchmarks.interference.train

bench-interference: $(READY) ## Score the detector on workloads that it was not trained on, beside a PSI threshold
	$(BIN)/python -m benchmarks.interference.score

bench-onset: $(READY) ## Time how soon an Event follows a neighbour's arrival, live in the lab
	$(BIN)/python -m benchmarks.interference.onset

bench-risk: $(READY) ## Score the risk rating on recorded co-locations, beside a node-CPU threshold
	$(BIN)/python -m benchmarks.risk.score

bench-placement: $(READY) ## Score how much lost time placement, resizes and moves recovered in the recordings
	$(BIN)/python -m benchmarks.placement.score

bench-density: $(READY) ## Score right-sizing's throughput and slowdowns on a recorded queue, beside halved requests
	$(BIN)/python -m benchmarks.density.score

bench-advice: $(READY) ## Score how often advice helped in the recordings, and the error of the estimated cost
	@$(BIN)/python -m benchmarks.advice.score

bench-whatif: $(READY) ## Score what-ifs against recorded re-runs with other cores, CPU, disk and network
	$(BIN)/python -m benchmarks.whatif.score

bench-simulate: $(READY) ## Score the simulator on recorded runs, leaving one policy out, and time a million tasks
	$(BIN)/python -m benchmarks.simulate.score

bench-tune: $(READY) ## Score tuning against random search, repairs, and advised defaults, on recorded runs
	$(BIN)/python -m benchmarks.tune.score

bench-scale: $(READY) ## Measure latency, memory and writes at 5,000 nodes and 42,000 pods, in about 30 minutes and 16 GB
	$(BIN)/python -m benchmarks.scale.score

bench-read: $(READY) ## Time the log reader against its peers
	$(BIN)/python -m benchmarks.read

bench-predict: $(READY) ## Score the runtime model against PERIDOT and Ernest
	$(BIN)/python -m benchmarks.prediction.score

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'Python 3.11 or later is missing. Name one like this: make PYTHON=python3.12 $(MAKECMDGOALS)'; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null \
		|| { echo "Python's venv module is missing. On Debian and Ubuntu, install python3-venv."; exit 1; }
	@echo 'Installing pinned Python packages into .venv (once, a minute or two)'
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev,s3,gcs,azure]'
	@touch $@
