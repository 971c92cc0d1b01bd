# Cline's CLI. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript with a scrollbar, an input box between two rules, and a footer. A dialog
# takes the box's place, and a menu floats over everything. Each entry of the transcript has a mark in column 1, which is
# a spinner while it is under way. Its text is indented further, so a quotation matches nothing.
name: cline
process_names: [cline, .cline]
command_regex: '/node_modules/cline/|@cline/cli(?:-[\w-]+)?/|^cline@'
tested_versions: [3.0.61, 3.0.76]

regions:
  # Until the first prompt, it is in the middle of the window.
  box: {match: '^ *─{8,}\n *❯(?: .*)?\n(?:(?:  .*)?\n)*? *─{8,}$'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  last_rows: {last: 5}
  footer: {below: box, otherwise: last_rows}
  transcript: {above: box}
  turn: {in: transcript, from: '^ ❯ |\A'}
  latest: {in: turn, from: '^ \S|\A'}

  # The footer's first row wraps in a narrow window.
  dialog:
    from: '^ Cline (?:needs permission|is asking a question)$'
    before: '^ \S.*(?:[○●] Plan|\([\d,]+\)).*(?:\n.+){0,6}\Z'
  buttons: {in: dialog, match: '^  \[y\] Approve .*'}
  options: {in: dialog, match: '(?:^  [> ] .*\n?)+\Z'}
  request: {in: dialog, above: buttons}

recognise:
  - {modes: alternate, title: '\ACline\Z'}
  - {modes: alternate, last_rows: '^ +Auto-approve all .*\(Shift\+Tab\)|[○●] Plan [○●] Act \(Tab\)'}

draft:
  in: input
  remove: '\A *❯'
  unless: {screen: &menu '(?P<faint>Esc (?:to )?(?:close|cancel|go back))', dialog: ''}

menus:
  buttons:
    in: buttons
    option: '\[(?P<key>[yn])\] (?P<text>\w+)'
    choices: [{match: Approve, role: yes}, {match: Deny, role: no}]
  answers:
    in: options
    option: '^  (?:(?P<selected>>)| ) (?P<text>\S.*?)(?: +[█▀▄])?$'
    choices: [{match: '^Type a response', takes_text: true}, {match: '\|$', takes_text: true, typed: true}]
    field_takes_paste: false

rules:
  - name: shell permission
    state: awaiting_confirmation
    when: {request: '^ run_commands$'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [buttons]
      question: &question [{in: request, match: '^ (?P<text>Approve .*\?)'}, {in: dialog, match: '\A.*'}]
      # A request that does not fit loses its empty rows, and then whole commands with no sign of it.
      subject: [{in: request, match: '\?\n\n run_commands\n\n   \$ (?P<text>[\s\S]*)', remove: '^   \$'}]
      margin: 1
      breaks_after: './-'
      detail: &detail [{in: request}]
  - name: edit permission
    state: awaiting_confirmation
    when: {request: '^ (?:editor|apply_patch)$'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [buttons]
      question: *question
      subject: [{in: request, match: '^ (?:editor|apply_patch)\n+(?P<text>[\s\S]*)'}]
      margin: 1
      breaks_after: './-'
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {dialog: '\A Cline needs permission'}
    description: '{subject}'
    dialog:
      kind: permission
      menus: [buttons]
      question: *question
      subject: [{in: request, match: '\?\n+(?P<text>[\s\S]*)'}]
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {dialog: ''}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: [{in: dialog, match: '\A.*\n+(?P<text>(?: \S.*\n?)+)', remove: '[█▀▄]$'}, {in: dialog, match: '\A.*'}]
      detail: [{in: dialog, remove: '^  >|[█▀▄]$'}]
  - name: notice at start-up
    state: awaiting_confirmation
    when: {title: '\ACline\Z', screen: 'Press Enter to open, any other key to close'}
    description: Close this notice?
    dialog: {question: [{in: screen, match: 'Press Enter to open, any other key to close'}]}

  # It stays in the top row, beside whatever part of its answer is there, which may be an empty row.
  - name: spinner
    state: thinking
    when: {turn: '^ [\u2801-\u28ff](?: |$)'}
  - name: menu in mid-turn
    when: {screen: *menu, was: &busy 'thinking|coding|tool_use'}
  # Nothing else on the screen shows that Cline is at work, but the footer's count changes when a reply ends.
  - name: spinner out of sight
    state: thinking
    when: {was: *busy, transcript: '\A(?:(?:  .*)?\n)*+(?:  .*)?\Z|[█▀]\n(?:.*\n)*.*(?<![█▀▄╯])\Z'}
    unless: {just_counted: ''}
    lasts: 30
    weak: true
  - name: error
    state: error
    when:
      latest: '\A \* (?P<coloured>Error): (?P<error>.*?) *[█▀▄]?$'
      was: error|thinking|coding|tool_use
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}
  - name: menu over the box in mid-turn
    when: {modes: alternate, opened_with: &opened '\A(?:/|\Z)|@', was: *busy}
  - name: menu that the user opened
    state: idle
    when: {modes: alternate, opened_with: *opened}

activities:
  - name: shell command
    state: tool_use
    when: {turn: '^ [\u2801-\u28ff] (?P<coloured>run_commands)\((?P<command>.*?)\)? *[█▀▄]?$'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {turn: '^ [*\u2801-\u28ff] (?P<coloured>editor|apply_patch)\((?P<file>.*?)\)? *[█▀▄]?$(?:\n(?:  .*| \S Thinking\.\.\. \(.*)?)*\Z'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {turn: '^ [\u2801-\u28ff] (?P<coloured>\w+)\((?P<subject>.*?)\)? *[█▀▄]?$'}
    description: '{coloured}: {subject}'
  - name: reasoning
    state: thinking
    when: {latest: '\A \S Thinking\.\.\. *[█▀▄]?$'}
    description: Reasoning

facts:
  model:
    - in: footer
      match: '\A +(?P<text>[^\s(](?:(?!  ).)*?)(?: \([a-z]+\))?(?: [█░]+)?(?: +[○●] Plan.*\n *[█░]*)? \([\d,]+\)'
      unless: {screen: *menu}
  context_tokens: [{in: footer, match: ' \((?P<text>[\d,]+)\)'}]
  session_id:
    - {in: screen, match: '^  Continue  cline --id\s+(?P<text>\d+_\w+)$', unless: {modes: alternate}}

driving:
  echo: '^ ❯ .*(?:\n   .*\w.*)*'
  not_answer: '\A[\s\S]*^ \*|[█▀▄]$|^─{8}.*'

launch:
  program: '(.*/)?\.?cline|cline@.+'
  switches: [-p, --plan, --act, -y, --yolo, -i, --tui, --worktree, -v, --verbose]
  text_options: [-s, --system]
  one_shot_options: [--json, -z, --zen, --acp, --update, --kanban, -h, --help, -V, --version]
  one_shot_subcommands: [auth, config, plugin, skill, connect, mcp, doctor, history, h, hook, schedule, hub, update,
    version, kanban]
  conversation_options: [--id]
  folder_options: [-c, --cwd, --worktree]
  config_variable: CLINE_DIR
  data_variables: [CLINE_DB_DATA_DIR]
  files:
    folder: .cline
    named_in: 'data/sessions/*/*_?????.json'
    id: '"session_id": ?"(?P<text>\w+)"'
    transcript: 'data/sessions/{id}/{id}.messages.json'
    folder_option: --config
    moved:
      - {part: data, option: --data-dir}
      - {part: data/sessions, variable: CLINE_SESSION_DATA_DIR}
      - {part: data, variable: CLINE_DATA_DIR}
  resume:
    arguments: [--id, '{id}']
    if_transcript_has: '"role": ?"user"'
  stored:
    cwd: [{file: '{name}.json', field: cwd}]
    title: [{file: '{name}.json', field: metadata.title}]
    open:
      named_in: 'data/sessions/{id}/{id}.json'
      id: '"session_id": ?"(?P<text>\w+)"(?![^{]*"ended_at")[^{]*?"pid": ?(?P<pid>\d+)'
  sandbox:
    hosts: [api.cline.bot, api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: [CLINE_API_KEY, CLINE_TELEMETRY_DISABLED, 'CLINE_DISABLE_*']
    values: {CLINE_NO_AUTO_UPDATE: '1'}
    config_folder: .cline
    copied:
      - path: .cline/data/settings/providers.json
        login: true
        url_keys: ['providers.{lastUsedProvider}.settings.baseUrl']
      - {path: .cline/data/settings/global-settings.json}
    project_settings: [.cline, .clinerules]
    transcripts: [.cline/data/sessions]
  unattended:
    # With no data folder named it starts a daemon, beside which ccmux cannot tell its conversation.
    arguments: [--auto-approve, 'true', --data-dir, '{home}/.cline/data']
    values: {CLINE_DISABLE_CLINE_PASS_NOTICE: '1'}
