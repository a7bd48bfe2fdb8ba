PINNED_TORCH := 2.14.1
CPU_TORCH := 2.13.0
TORCH ?= $(PINNED_TORCH)
PYTHON ?= python3
STACKS_PYTHON ?= 3.12
TESTS ?= -m 'not ecosystem and not exhaustive and not slow and not stacks and not wheel'

# Another release of torch gets its own environment, since CUDA 12 and 13 wheels do not mix.
VENV := .venv$(if $(filter $(PINNED_TORCH),$(TORCH)),,-$(TORCH))
BIN := $(CURDIR)/$(VENV)/bin
PIP := "$(BIN)/python" -m pip install --quiet
CPP = $(shell find src include examples benchmarks tests -name '*.cpp' -o -name '*.hpp')
export PATH := $(BIN):$(PATH)

# Programs from conda-forge, each set in a folder of its own. They need micromamba.
CONDA := build/conda

.PHONY: demo test test-cpu test-ecosystem test-native test-newest test-quick test-slow test-threads
.PHONY: test-exhaustive test-stacks test-wheel lint format generate accuracy speed install wheel cross

demo: install
	"$(BIN)/memfit" predict --gpu a100-40gb examples/train_gpt2.py --batch 32

test: install $(VENV)/test.stamp
	"$(BIN)/python" -m compileall -q python # A predicted job cannot keep its bytecode.
	"$(BIN)/pytest" --numprocesses auto --maxprocesses 8 $(TESTS)

test-quick:
	$(MAKE) test TESTS='-m quick'

test-slow:
	$(MAKE) test TESTS="-m 'slow and not exhaustive'"

test-exhaustive:
	$(MAKE) test TESTS='-m exhaustive'

# What must also work without CUDA. On Linux, pip must be pointed at PyTorch's CPU wheels for that.
test-cpu:
	$(MAKE) test TORCH=$(CPU_TORCH) TESTS="-m 'without_cuda and not ecosystem'"

# The newest releases of what memfit hooks, in an environment that starts from the pinned ones.
test-newest:
	$(MAKE) install .venv-newest/test.stamp VENV=.venv-newest
	.venv-newest/bin/python -m pip install --upgrade torch transformers huggingface_hub
	$(MAKE) test VENV=.venv-newest

# The stacks that are releases of vLLM. Any Python that memfit runs on will do for them.
.PHONY: test-serving
test-serving:
	$(MAKE) test-stacks TESTS=tests/stacks/test_vllm.py STACKS_PYTHON="$(BIN)/python"

ifeq ($(TORCH),$(PINNED_TORCH))
test-ecosystem: install $(VENV)/ecosystem.stamp
	"$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile -m ecosystem
else
test-ecosystem:
	$(error The libraries in requirements/ecosystem.txt need torch $(PINNED_TORCH))
endif

# Each test makes the environment that it needs. They take about 16 GB, so CI leaves them out.
test-stacks: install $(VENV)/test.stamp
	"$(BIN)/pytest" $(TESTS) -m stacks

accuracy: benchmark-accuracy
speed: benchmark-speed

benchmark-%: install $(VENV)/test.stamp
	"$(BIN)/python" benchmarks/$*/run.py

# Needs GoogleTest from the system (Debian: libgtest-dev).
test-native: $(VENV)/build.stamp
	"$(BIN)/cmake" --preset asan -DPython_EXECUTABLE="$(BIN)/python"
	"$(BIN)/cmake" --build build/asan --target native_tests
	"$(BIN)/ctest" --test-dir build/asan --output-on-failure

# ThreadSanitizer needs its own address ranges, which a randomised layout can take. It would call
# the threads that a forked child leaves to its parent a leak.
test-threads: $(VENV)/build.stamp
	"$(BIN)/cmake" --preset tsan -DPython_EXECUTABLE="$(BIN)/python"
	"$(BIN)/cmake" --build build/tsan --target threads_tests
	TSAN_OPTIONS=report_thread_leaks=0 setarch --addr-no-randomize build/tsan/tests/native/threads_tests

# An x86-64 manylinux wheel in dist/, without the container that cibuildwheel needs. Through its
# specs file, conda's GCC would leave its own folder in each library's search path.
wheel: $(VENV)/build.stamp $(VENV)/wheel.stamp $(CONDA)/gcc.stamp
	rm -rf build/wheel dist/memfit-*.whl $(CONDA)/gcc/lib/gcc/*/*/specs
	CXX="$(CURDIR)/$(CONDA)/gcc/bin/x86_64-conda-linux-gnu-g++" "$(BIN)/python" -m pip wheel --quiet --no-build-isolation --no-deps \
	  --config-settings build-dir=build/manylinux --wheel-dir build/wheel .
	"$(BIN)/auditwheel" repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist build/wheel/*.whl

test-wheel: wheel $(VENV)/test.stamp
	"$(BIN)/pytest" --numprocesses auto --maxprocesses 2 -m wheel tests/cli/test_wheel.py

# Compiles for the platforms that this machine cannot run.
cross: cross-macos cross-aarch64

cross-%: $(VENV)/build.stamp $(VENV)/wheel.stamp
	"$(BIN)/cmake" --preset $* -DPython_EXECUTABLE="$(BIN)/python"
	MAKEFLAGS= "$(BIN)/cmake" --build build/$* # Ninja cannot use the job server of `make --jobs`.

generate: install $(VENV)/test.stamp $(VENV)/lint.stamp
	"$(BIN)/python" tools/generate.py

lint: install $(VENV)/test.stamp $(VENV)/lint.stamp $(CONDA)/actionlint.stamp
	"$(CONDA)/actionlint/bin/actionlint" .github/workflows/*.yml
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/python" tools/generate.py --check
	@"$(BIN)/clang-format" --dry-run --Werror $(CPP)
	"$(BIN)/cmake" --preset asan -DPython_EXECUTABLE="$(BIN)/python"
	find src -name '*.cpp' | xargs -P "$$(nproc)" -n 4 "$(BIN)/clang-tidy" --quiet -p build/$(VENV)
	find tests/native -name '*.cpp' | xargs -P "$$(nproc)" -n 2 "$(BIN)/clang-tidy" --quiet -p build/asan
	find benchmarks examples tests/machine -name '*.cpp' | \
	  xargs -P "$$(nproc)" -I {} "$(BIN)/clang-tidy" --quiet {} -- -std=c++20 -Iinclude -Isrc

format: $(VENV)/lint.stamp
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(CPP)

install: $(VENV)/build.stamp $(VENV)/torch-$(TORCH).stamp
	$(PIP) --no-build-isolation --no-deps --config-settings build-dir=build/$(VENV) --editable .

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=23.1'

$(VENV)/torch-$(TORCH).stamp: | $(VENV)/pyvenv.cfg
	@echo "Installing torch $(TORCH), which with CUDA is about 3 GB to download"
	$(PIP) torch==$(TORCH) numpy
	@touch $@

# These need torch, and must find the pinned one installed.
$(VENV)/test.stamp: | $(VENV)/torch-$(TORCH).stamp
$(VENV)/ecosystem.stamp: requirements/test.txt | $(VENV)/torch-$(TORCH).stamp

.PRECIOUS: $(VENV)/%.stamp
$(VENV)/%.stamp: requirements/%.txt | $(VENV)/pyvenv.cfg
	$(PIP) --requirement $<
	@touch $@

# uv links each package from its cache, so the stacks share one copy of each release of torch.
.venv-stacks/%.stamp: requirements/stacks/%.txt | $(VENV)/uv.stamp
	"$(BIN)/uv" venv --quiet --clear --python $(STACKS_PYTHON) $(basename $@)
	"$(BIN)/uv" pip install --quiet --compile-bytecode --python $(basename $@) --requirement $<
	@touch $@

$(CONDA)/%.stamp: requirements/conda/%.txt
	rm -rf "$(CONDA)/$*"
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(CONDA)/$*" --override-channels --channel conda-forge --file $<
	@touch $@
