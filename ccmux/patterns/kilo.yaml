# Kilo Code's CLI, a fork of opencode with the same interface. docs/agent-rules.md describes the format.
name: kilo
extends: opencode
process_names: [kilo, kilocode, .kilo]
command_regex: '@kilocode/cli(?:-(?:linux|darwin)-[\w-]+)?(?:/|@|$)'
tested_versions: [7.0.33, 7.7.2, 7.7.7]

aside: '(?<=.{60})  • Kilo \S+\s*\Z|(?<=.{30} )(?![^🬺]*+🬺)(?=[^╹]*+╹)[█▄▀]$'

recognise:
  - {modes: alternate, title: '\AKilo CLI'}
  - {modes: alternate, screen: '██🬺🬏', box: ''}

facts:
  session_id:
    - in: screen
      match: '^  ████🬺🬏.*  kilo -s\s+(?P<text>(?:s\n?e\n?s\n?_)(?:\n?[0-9A-Za-z]){26})'
      unless: {modes: alternate}

launch:
  program: '(.*/)?\.?kilo(code)?|@kilocode/cli(@.+)?'
  switches: [--print-logs, --pure, --mdns, -c, --continue, --fork, --cloud-fork, --auto, --mini, --no-replay]
  one_shot_subcommands: [completion, acp, mcp, attach, run, debug, providers, auth, agent, upgrade, uninstall, serve,
    models, stats, export, import, github, pr, session, plugin, plug, db, console, cloud, roll-call, profile, remote,
    daemon, config, worktree, help]
  conversation_options: [-c, --continue, -s, --session, --fork, --cloud-fork]
  folder_options: [--worktree]
  data_variables: [XDG_DATA_HOME, KILO_DB, KILO_DISABLE_CHANNEL_DB]
  stored:
    folder: .local/share/kilo
    each: 'kilo*.db'
    variable: KILO_DB
    query: >-
      select id, directory, case when title not like 'New session - %' then title else (
        select json_extract(part.data, '$.text') from message join part on message_id = message.id
        where message.session_id = session.id and json_valid(part.data) and json_extract(part.data, '$.type') = 'text'
        and json_extract(part.data, '$.synthetic') is not 1 order by message.time_created, part.id
      ) end, time_updated / 1000.0
      from session where parent_id is null and exists (select 1 from message where session_id = session.id)
  sandbox:
    hosts: [api.kilo.ai, models.dev,
      api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: [KILO_API_KEY, 'KILO_DISABLE_*', ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    values: {KILO_DISABLE_AUTOUPDATE: '1'}
    copied:
      - {path: .config/kilo/kilo.json, without: [mcp], url_keys: ['provider.*.options.baseURL']}
      - {path: .config/kilo/kilo.jsonc, without: [mcp], url_keys: ['provider.*.options.baseURL']}
      - {path: .config/kilo/AGENTS.md}
      - {path: .local/share/kilo/auth.json, login: true}
    project_settings: [.kilo]
    transcripts: ['.local/share/kilo/kilo.db', '.local/share/kilo/kilo.db-wal']
