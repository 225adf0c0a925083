PYTHON ?= python3
BIN := .venv/bin
GENERATED_INTO ?= src
# Generated code refuses a runtime older than its generator, so this sets the SDK's floors.
GENERATOR := grpcio-tools==1.71.0

.PHONY: demo test test-services lint protos check-protos

demo: .venv/installed
	$(BIN)/memshard demo

test: .venv/dev-installed
	$(BIN)/pytest -n 3 --dist loadfile

test-services: .venv/dev-installed
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m services

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

protos: .venv-protoc/installed
	.venv-protoc/bin/python -m grpc_tools.protoc -Imemshard/protos=protos \
		--python_out=$(GENERATED_INTO) --pyi_out=$(GENERATED_INTO) \
		$(addprefix memshard/,$(wildcard protos/*.proto))
	.venv-protoc/bin/python -m grpc_tools.protoc -Imemshard/protos=protos \
		--grpc_python_out=$(GENERATED_INTO) memshard/protos/memory.proto

check-protos:
	mkdir -p build/generated
	$(MAKE) protos GENERATED_INTO=build/generated
	for file in build/generated/memshard/protos/*; do cmp $$file protos/$${file##*/} || exit 1; done
	rm -r build/generated

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

.venv-protoc/installed:
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet $(GENERATOR)
	touch $@
