# Pi. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, an editor between two rules, and a footer. The upper rule holds the
# spinner. A dialog or a menu takes the editor's place between the rules, and ends with grey key hints. The transcript is
# indented by one column, so a quotation matches nothing. Pi asks for a permission only through an extension.
name: pi
process_names: [pi]
command_regex: '/pi-coding-agent(?:/|@|$)'
tested_versions: [0.87.1, 1.10.0, 1.11.0]

regions:
  box: {match: '^──.*─\n(?:(?!──.*─$)^.*\n)+──.*─$'}
  top_rule: {in: box, match: '\A.*'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  transcript: {above: box}
  latest: {in: transcript, match: '(?:^.+\n?)+\Z'}
  options: {in: input, match: '(?:^(?: [→ ] )?.+\n)+(?=\n ↑↓ navigate)'}
  asked: {in: input, above: options, otherwise: input}

recognise:
  - {modes: bracketed_paste, title: '\Aπ - ', box: ''}
  - {modes: bracketed_paste, screen: '^ This allows pi to load', options: '^ → '}
  - {modes: bracketed_paste, footer: '^(?:\S+ )*[\d.?]+%?/[\d.]+[kM] \(auto\)'}

draft:
  in: input
  # After `!`, a prompt would run as a command.
  unless: {input: '\A!|(?P<faint>\b(?i:esc(?:ape)?)\b|(?<=^ )\S)'}

menus:
  list:
    in: options
    option: '^ (?:(?P<selected>→)| ) (?P<text>\S.*(?:\n (?![→ ] ).+)*)'
    choices:
      - {match: '^(?:No\b|Do not trust \(this|Deny$|Block$|Cancel$)', role: no}
      - {match: '^(?:Yes|Allow(?: once)?|Trust \(this session only\))$', role: yes}
      - {match: '^(?:Yes|Allow|Always|Trust)\b', role: always}

rules:
  - name: folder trust
    state: awaiting_confirmation
    when: {options: &pointer '^ → ', asked: '\A Trust project folder\?'}
    unless: &opened {opened_with: '\A/'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [list]
      question: &question [{in: asked, match: '^ (?P<text>.*\?)\Z'}, {in: asked, match: '\A (?P<text>.*)'}]
      subject: [{in: asked, match: '\A.*\n(?P<text>(?:.+\n)+)'}]
      detail: &detail [{in: asked}]
  - name: permission
    state: awaiting_confirmation
    when: {options: '\A [→ ] (?:Yes|Allow)\b', input: &live '^ (?P<faint>↑↓) navigate'}
    unless: *opened
    description: '{question} {subject}'
    dialog:
      kind: permission
      menus: [list]
      question: *question
      subject: [{in: asked, match: '\A.*\n+(?P<text>[\s\S]+?)(?:\n\n .*\?)?\Z'}]
      margin: 1
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {options: *pointer, input: *live}
    unless: *opened
    description: '{question}'
    dialog: {kind: question, menus: [list], question: *question, detail: *detail}
  - name: spinner in the upper rule
    state: thinking
    when: {top_rule: '\A── [\u2801-\u28ff] '}
  - name: menu in mid-turn
    when: {box: '', opened_with: '\A(?:/|\Z)', was: 'thinking|coding|tool_use'}
  - name: request for a text
    state: awaiting_confirmation
    when: {input: '^ (?P<faint>enter) submit', was: 'thinking|coding|tool_use|awaiting_confirmation'}
    unless: *opened
    description: '{question}'
    dialog: {kind: question, question: *question, detail: *detail}
  - name: error
    state: error
    when: {latest: '\A (?P<coloured>Error): (?P<error>.*(?:\n(?! If this looks).*)*)', was: 'error|thinking|coding|tool_use'}
    # This is how 0.87 says that the user has interrupted a command.
    unless: {latest: '\A Error: This operation was aborted\Z'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}
    unless: {input: &hints '^ (?P<faint>\S)'}
  - name: menu that the user opened
    state: idle
    when: {input: *hints, opened_with: '\A(?:/|\Z)'}

activities:
  - name: retrying
    state: thinking
    when: {top_rule: 'Retrying \((?P<attempt>\d+)/'}
    description: 'Retrying (attempt {attempt})'
  - name: compacting
    state: thinking
    when: {top_rule: '[Cc]ompacting'}
    description: Compacting
  - name: shell command
    state: tool_use
    when: {latest: &running '\A (?P<faint>Elapsed) \d', transcript: '^ (?P<bold>\$) (?P<command>.*)'}
    description: 'Shell: {command}'
  - name: output taller than the window
    state: tool_use
    when: {latest: *running}
    description: Shell
  # A tool's title is bold, and its output follows after one empty row.
  - name: edit
    state: coding
    when: {transcript: '^ (?P<bold>write|edit) (?P<file>\S.*)(?:\n\n?.+)*\Z'}
    description: 'Edit: {file}'
  - name: tool
    state: tool_use
    when: {latest: '\A (?P<bold>\$|read|grep|find|ls) (?P<subject>.*)'}
    description: '{bold} {subject}'

errors:
  - {error_kind: login, match: '\A(?:Error: )?(?:40[13]\b|No API key)'}
  - {error_kind: network, match: '\A(?:Error: )?(?:Retry failed.*: )?Connection error'}

facts:
  # The footer is cut at the window's edge, so a name that reaches it may not be whole.
  model:
    - {in: footer, match: '/[\d.]+[kM]\b.*  (?:\([\w.-]+\) )?(?P<text>\S+) • '}
    - {in: footer, match: '/[\d.]+[kM]\b.*   (?:\([\w.-]+\) )?(?P<text>\S+)$'}
  context_window: [{in: footer, match: '[%?]/(?P<text>[\d.]+[kM])\b'}]
  session_id:
    - {in: footer, match: '^To resume this session:\s+pi .*--session\s+(?P<text>(?:[0-9a-f-]\n?){36})'}

driving:
  not_answer: '\A[\s\S]*^ Took [\d.]+\w+$|^──.*'

launch:
  program: '(.*/)?pi|(.*/)?@[\w-]+/pi-coding-agent(@[^/]+|/dist/.*cli\.js)?'
  switches: [-c, --continue, -r, --resume, --no-session, -nt, --no-tools, -nbt, --no-builtin-tools, -ne,
    --no-extensions, --no-mcp, -ns, --no-skills, -np, --no-prompt-templates, --no-themes, -nc, --no-context-files,
    --verbose, -a, --approve, -na, --no-approve, --offline]
  text_options: [-xt, --system-prompt, --append-system-prompt, -n, --name]
  one_shot_options: [-p, --print, --mode, --export, --list-models, -h, --help, -v, --version]
  one_shot_subcommands: [install, remove, uninstall, update, list, config, auth, mcp]
  conversation_options: [-c, --continue, -r, --resume, --session, --session-id, --fork]
  config_variable: PI_CODING_AGENT_DIR
  nesting_variables: [PI_SESSION_ID, PI_SESSION_FILE]
  files:
    folder: .pi/agent
    named_in: 'sessions/*/*.jsonl'
    id: '_(?P<text>[\w-]+)\.jsonl$'
    transcript: 'sessions/*/*_{id}.jsonl'
    folder_option: --agent-dir
    moved:
      - part: 'sessions/*'
        option: --session-dir
        variable: PI_CODING_AGENT_SESSION_DIR
        setting: '"sessionDir"\s*:\s*"(?P<text>[^"]+)"'
        settings_files: ['{cwd}/.pi/settings.json', settings.json]
  resume: {arguments: [--session, '{id}']}
  stored:
    id: [{field: id, where: {type: session}}]
    title: [{field: name, where: {type: session_info}}]
  sandbox:
    hosts: [api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: [PI_OFFLINE, PI_TELEMETRY, ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    config_folder: .pi/agent
    copied:
      - {path: .pi/agent/settings.json, without: [sessionDir]}
      - {path: .pi/agent/models.json, url_keys: ['providers.*.baseUrl']}
      - {path: .pi/agent/AGENTS.md}
      - {path: .pi/agent/auth.json, login: true}
    shown: [.pi/agent/prompts, .pi/agent/skills]
    project_settings: [.pi]
    transcripts: [.pi/agent/sessions]
  # It asks only for trust, unless an extension makes it ask. The sandbox does not have the user's extensions.
  unattended:
    arguments: [--approve]
    replaces: [-na, --no-approve]
