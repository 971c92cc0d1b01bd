# Continue's CLI. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a row with a spinner, a frame and a footer. The frame holds the input box,
# a dialog or a menu. It starts in column 0 and the spinner in column 1. An answer is indented by two columns, so a
# quotation matches nothing.
name: cn
process_names: [cn]
command_regex: '@continuedev/cli(?:[/@]|$)'
tested_versions: [1.5.45, 1.5.47]

regions:
  # A frame that is taller than the window has lost its top.
  frame: {match: '(?:^╭─+╮\n|\A)(?:│.*\n)++╰─+╯$'}
  box: {in: frame, match: '\A╭─+╮\n│ [●$◉][\s\S]*'}
  input: {in: box, after: '\A╭', before: '^╰'}
  footer: {below: frame}
  above_frame: {above: frame}
  status: {in: above_frame, last: 5}
  spinner: {in: status, from: '^ [\u2800-\u28ff]'}
  transcript: {above: spinner, otherwise: above_frame}
  latest: {in: transcript, from: '^[●○]|\A'}

  options: {in: frame, from: '^│ +│\n│  [> ] Continue\b'}
  request: {in: frame, before: '^│  Would you like to continue\?'}
  answers: {in: frame, match: '^│ +│\n│    [❯ ] .*(?:\n│    .*\S.*│)*'}

recognise:
  - {modes: '\A\Z', box: '', footer: 'Continue CLI'}
  - {modes: '\A\Z', box: '\A.*\n│ ● ▋?Ask anything, @ for context'}

draft:
  in: input
  remove: '^. [●$◉]|^│|│$'

menus:
  permission:
    in: options
    option: '^│  (?:(?P<selected>>)| ) (?P<text>\S.*?)(?: *\(.*)? *│$'
    choices:
      - {match: '^Continue$', role: yes, keys: [Tab]}
      - {match: '^Continue ', role: always}
      - {match: '^No\b', role: no, keys: [Escape]}
  answers:
    in: answers
    option: '^│    (?:(?P<selected>❯)| ) (?P<text>\S.*?(?: *│\n│    [^ ❯].*?)*) *│$'
    remove: '│'
    choices:
      - {match: '^\(or start typing|^▊$', text: Type your own answer, takes_text: true}
      - {match: '▊', takes_text: true, typed: true}

rules:
  - name: shell permission
    state: awaiting_confirmation
    when: {options: &pointer '^│  > ', request: '^│  ⎿ ?Will run: '}
    unless: &box {box: ''}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [permission]
      question: &question [{in: frame, match: '^│  (?P<text>Would you like to continue\?)'}]
      # It shows the first 60 characters.
      subject: [{in: request, match: '^│ +│\n│  ⎿ ?Will run: (?P<text>[\s\S]*)', remove: &border '^│|│$'}]
      margin: 3
      detail: &detail [{in: request, remove: '^│|│$|\A╭.*'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *pointer, request: '\A╭.*\n.*\n│  (?:Write|Edit|MultiEdit)\('}
    unless: *box
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [permission]
      question: *question
      subject: [{in: request, match: '\A.*\n.*\n│  \w+\((?P<text>(?:.*\n)*?.*?)\) *│\n│ +│$', remove: *border}]
      margin: 3
      detail: *detail
  - name: other permission
    state: awaiting_confirmation
    when: {options: *pointer, request: ''}
    unless: *box
    description: '{subject}'
    dialog:
      kind: permission
      menus: [permission]
      question: *question
      subject: [{in: request, match: '\A╭.*\n.*\n│  (?P<text>.*(?:\n│  [^ ⎿].*)*)', remove: *border}]
      margin: 3
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {frame: '\A╭.*\n.*\n│  \?', answers: '❯'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: [{in: frame, match: '\A.*\n.*\n│  \?(?P<text>.*(?:\n│ *[^ │].*)*)', remove: *border}]
      detail: [{in: frame, remove: '^│(?:    ❯|  ↑/↓ .*)?|│$|^[╭╰].*'}]
  - name: menu that the user opened
    state: idle
    when: {frame: '\A╭.*\n│ +│$', opened_with: '\A(?:/|\Z)'}
    unless: {spinner: '', was: awaiting_confirmation}
  # No menu opens during a turn.
  - name: unknown dialog
    state: awaiting_confirmation
    when: {frame: '\A╭.*\n│ +│$', spinner: ''}
    description: '{question}'
    dialog:
      question: [{in: frame, match: '^│ +(?P<text>[^ │].*?) *│$(?<=\A.*\n(?:│ +│\n)*.*)'}]
      detail: [{in: frame, remove: '^│|│$|^[╭╰].*'}]

  - name: spinner
    state: thinking
    when: {box: '', spinner: ''}
  - name: draft that has pushed the spinner out of the window
    when: {box: '', screen: '\A╭', was: thinking|coding|tool_use}
  # The last row inside any other frame is empty.
  - name: draft that is taller than the window
    state: idle
    when: {frame: '\A│[\s\S]*[^ │] *│\n╰', footer: '', was: idle}
  - name: error
    state: error
    when:
      box: ''
      transcript: '(?<=\n\n|\A)Error: (?P<error>.*(?:\n(?![●○]|  ).*)*)\Z'
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: '', footer: ''}

activities:
  - name: compacting
    state: thinking
    when: {spinner: 'Compacting'}
    description: Compacting
  - name: retrying
    state: thinking
    when: {transcript: '^Retrying request \((?P<attempt>\d+)/\d+\).*(?:\n.+)*\Z'}
    description: 'Retrying (attempt {attempt})'
  - name: shell command
    state: tool_use
    when: {latest: '\A○ ?Bash\((?P<command>.*?)\)?$'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {latest: '\A[●○] (?P<bold>Write|Edit|MultiEdit)\((?P<file>.*?)\)?$'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {latest: '\A○ ?(?P<tool>[^(\n]+)(?:\((?P<subject>.*?)\)?)?$'}
    description: '{tool}: {subject}'

# The message is the API's own, after its status.
errors:
  - {error_kind: usage_limit, match: '\A(?:\w+: )?(?:402\b|(?:HTTP )?4\d\d\b.*(?i:quota|usage limit|credit balance))'}
  - {error_kind: login, match: '\A(?:(?:HTTP )?40[13]\b|Anthropic: Invalid API key)'}
  - {error_kind: network, match: '\A(?:Connection error|Request timed out|Network error|fetch failed|request to \S+ failed)'}

facts:
  model:
    - {in: transcript, match: '^Switched to model: (?P<text>.+)\Z'}
    - {in: transcript, match: '^ Model: (?P<text>.+)(?![\s\S]*^Switched to model: )'}

driving:
  takes_line_feeds: true
  # It strips a prompt's white space, so a space in front does not keep the rest from its shell.
  refused_prompts: '\A\s*!'
  clear_box: [C-c]
  echo: '^● .*(?:\n  \S.*)*'
  not_answer: '\A[\s\S]*^●(?= )|^ Interrupted by user.*|^╭─.*'

launch:
  program: '(.*/)?cn(\.js)?|@continuedev/cli(@.+)?'
  switches: [--readonly, --auto, --verbose, --resume, --silent, --beta-status-tool, --beta-subagent-tool]
  text_options: [--rule, --prompt]
  prompt_options: [--prompt]
  one_shot_options: [-p, --print, -h, --help, -v, --version]
  one_shot_subcommands: [serve, checks, review, login, logout, remote]
  conversation_options: [--resume, --fork]
  config_variable: CONTINUE_GLOBAL_DIR
  files:
    folder: .continue
    named_in: 'sessions/*-*.json'
    id: '"sessionId": ?"(?P<text>[\w-]+)"'
    transcript: 'sessions/{id}.json'
  # `--resume` takes no id, and opens the latest conversation of any folder.
  resume:
    arguments: [--fork, '{id}']
    if_transcript_has: '"role": ?"user"'
  stored:
    each: 'sessions/{id}.json'
    cwd: [{field: workspaceDirectory}]
    title: [{field: title, regex: '\A(?!Untitled Session\Z)(?P<text>.+)'}]
  sandbox:
    hosts: [api.continue.dev, api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: [CONTINUE_API_KEY, CONTINUE_METRICS_ENABLED, CONTINUE_CLI_ENABLE_TELEMETRY, ANTHROPIC_API_KEY,
      OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    values: {CONTINUE_CLI_AUTO_UPDATED: 'true'}
    config_folder: .continue
    copied:
      - {path: .continue/config.yaml, without: [mcpServers], url_keys: ['models.*.apiBase']}
      - {path: .continue/permissions.yaml}
      - {path: .continue/.env}
      - {path: .continue/.onboarding_complete}
      - {path: .continue/index/globalContext.json, only: [cliSelectedModel]}
    shown: [.continue/rules, .continue/skills]
    project_settings: [.continue]
    transcripts: [.continue/sessions]
  unattended:
    arguments: [--auto]
    replaces: [--readonly]
