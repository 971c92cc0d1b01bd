PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AGENTS := $(or $(CCMUX_TEST_AGENTS),$(CURDIR)/.agents)
FORGES := $(or $(CCMUX_TEST_FORGES),$(CURDIR)/.forges)
PYTEST := $(BIN)/pytest -n 6 --dist loadgroup --no-loadscope-reorder

.PHONY: run test test-all test-agents test-forges record drift lint bench soak fuzz protocol picture clean

run: $(VENV)/.base ## Open Claude Code under ccmux, or a demo where it is not installed
	@if command -v claude >/dev/null; then exec $(BIN)/ccmux new claude; fi; \
	echo "claude is not installed, so this plays recordings of agents through a real ccmux server."; \
	exec $(BIN)/ccmux demo

test: $(VENV)/.test ## The quick tests; live ones need CCMUX_TEST_AGENTS
	$(PYTEST) -m "not slow and not long" $(ARGS)

test-all: $(VENV)/.test ## Every test, also those that are too long for CI
	$(PYTEST) $(ARGS)

test-agents: $(VENV)/.test ## Install every real agent, and run the live test on each
	scripts/install-agents --all "$(AGENTS)"
	CCMUX_TEST_AGENTS="$(AGENTS)" $(BIN)/pytest tests/live/test_every_agent.py tests/live/test_unattended.py tests/live/test_night.py $(ARGS)

test-forges: $(VENV)/.test ## Install the real Gitea, tea, gh and glab, and run the tests of pull requests
	scripts/install-forges "$(FORGES)"
	scripts/install-agents "$(AGENTS)" claude
	CCMUX_TEST_AGENTS="$(AGENTS)" CCMUX_TEST_FORGES="$(FORGES)" $(PYTEST) tests/server/forges tests/live/test_pull_requests.py $(ARGS)

record: $(VENV)/.test ## Install, record and score one real agent: make record AGENT=NAME[@VERSION]
	CCMUX_TEST_AGENTS="$(AGENTS)" $(BIN)/python -m tests.recorder $(AGENT) $(ARGS)

drift: $(VENV)/.test ## Record and score each agent's newest version and one three months older; ARGS names agents
	$(BIN)/pip install --quiet 'pip>=26'
	CCMUX_TEST_AGENTS="$(AGENTS)" $(BIN)/python -m tests.recorder.drift $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.test ## Measure ccmux beside tmux
	$(BIN)/python -m bench $(ARGS)

soak: $(VENV)/.test ## Kill the server 100 times under load and under 200 tasks, churn 1,000 sessions, and take 10,000 steps of the model test
	$(BIN)/python -m tests.soak $(ARGS)
	$(BIN)/python -m tests.model $(MODEL_ARGS)

fuzz: $(VENV)/.fuzz ## Fuzz the wire decoder, the scanner and the loaders of users' files for ten minutes
	$(BIN)/python -m tests.fuzz $(ARGS)

protocol: $(VENV)/.base ## Generate protocol/schema.json from the structs
	$(BIN)/python scripts/make_schema.py protocol/schema.json

picture: $(VENV)/.test ## Make the pictures of an attach, the dashboard and the web page
	$(BIN)/python scripts/make_picture.py
	$(BIN)/python scripts/make_web_picture.py

clean:
	rm -rf $(VENV) .agents .forges .recordings dist

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccmux needs Python 3.11 or later; set PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e '.[fast]' || \
	{ $(BIN)/pip install --quiet -e . && echo "The fast screen engine has no build for this system; pyte is used."; }
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.fuzz: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet -e '.[mcp,web,test,$*]'
	@touch $@
