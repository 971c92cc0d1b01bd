# Grok Build. docs/agent-rules.md describes the format.
#
# From the top, the interface is a header, a transcript with a scrollbar, a status row, an input box, and key hints. A
# dialog is a card with a bar at its left, in place of the box. The box and the card start at the margin, which is two
# columns wide, or one in a short window. The status row starts two columns further in, and an answer's text three, so a
# quotation matches nothing. The title keeps its spinner after an error, so no rule uses it.
name: grok
process_names: [grok, grok-native]
command_regex: '@xai-official/grok(?:/|@|$)|/\.grok/(?:bin|downloads)/grok-'
tested_versions: [1.0.5, 1.0.41]

regions:
  header: {match: '\A.*'}
  # Other frames have no label in their lower border.
  box: {match: '^ {1,2}╭─.*╮\n(?: {1,2}│ .*│\n)+ {1,2}╰─+ \S.* ─╯$'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  above_box: {above: box}
  # A hint can come between the status row and the box.
  status: {match: '^(?: {4}[\u2801-\u28ff◆] .*\n(?:(?: {2,3}[^\s┃─╭│╰].*)?\n){0,4}  ╭| {3}[\u2801-\u28ff◆] .*\n(?:(?: {1,3}[^\s┃─╭│╰].*)?\n){0,4} ╭)'}
  transcript: {in: above_box, above: status, otherwise: above_box}
  suggestions: {in: above_box, match: '^ {1,2}─{8,}.*\Z'}
  modal: {match: '┌─ .* \[✗\] ─┐'}

  # Only the key hints are below a card. A thought and an error have the same bar, but the box is below them.
  card: {match: '^ {1,2}┃.*(?:\n {1,2}┃.*)+(?=\n\n?.*\Z|\Z)'}
  options: {in: card, from: '^ +┃  1 [(\[].[)\]] '}
  asked: {in: card, above: options, otherwise: card}
  over_card: {above: card, last: 3}
  # The card stays while its keys go to the transcript, after Escape, or to a field.
  focused: {match: '^ {1,2}┃  1 [(\[].[)\]] .*(?:\n {1,2}┃.*)*\n\n? {1,2}(?!Tab/Space:|Enter:\w+  │  Esc:back)[^\s┃].*\Z'}

  plan_keys: {in: above_box, match: '^ {1,2}│ +a .*│ *█?\n {1,2}╰─+╯'}
  # It has the whole window, with no box.
  trust: {match: '^ +\S.*\S {2,}y\n +\S.*\S {2,}n$(?=\s+Grok Build +\d.*\Z)'}

recognise:
  - {modes: alternate, screen: 'Grok Build  \d+\.\d+\.\d+', title: '\Agrok\Z'}
  - {modes: alternate, title: '(?:\A| - )grok\Z', box: ''}
  - {modes: alternate, trust: ''}
  - {modes: alternate, screen: 'Grok Build  \d+\.\d+\.\d+', box: ''}
  - {modes: alternate, footer: '\A +(?:.*│  )?Shift\+Tab:mode  │'}

draft:
  in: input
  remove: '\A[ │]+❯|^ +│|│$'
  # In the other modes, a prompt would run as a command, or be stored as a memory. While the keys go to the transcript,
  # the cursor is hidden, and a draft is as faint as a suggestion.
  unless: {modes: '\A(?![\s\S]*cursor)', input: '\A +│ [!#]', modal: '', status: '\A +◆'}

menus:
  permission:
    in: focused
    option: '^ +┃  (?P<key>\d) \((?:(?P<selected>●)|○)\) (?P<feedback>❯ ?)?(?P<text>.*?) *█?$'
    choices: &permission
      - {match: '^No, reject', role: no}
      - {match: '^Yes(?:, proceed|, \w+ once)?$', role: yes}
      - {match: '^(?:Yes|Always)\b', role: always}
    dismiss: &cancel [C-c]
  unfocused:
    in: options
    option: '^ +┃  \w [(\[].[)\]] (?P<text>\S.*?)(?: {2}.*| *█)?$'
    choices: [{match: '^No, reject', role: no, keys: *cancel}, {match: '^❯', takes_text: true, typed: true}]
    dismiss: *cancel
  answers:
    in: focused
    option: '^ +┃  (?P<key>[1-9a-fz]) [(\[](?:(?P<selected>.)(?=. ❯)|.)[)\]] (?P<text>\S.*?)(?: {2,}(?P<description>[^\s█].*?))? *█?$'
    choices: [{match: '^Type your answer', takes_text: true}, {match: '^❯', takes_text: true, typed: true}]
    key_opens_field: true
    dismiss: *cancel
  plan:
    in: plan_keys
    option: '(?<=[│|] +)(?P<key>[aq]) (?P<text>\w+(?: \w+)*)'
    choices: [{match: '^approve$', role: yes, text: Approve}, {match: '^quit', role: no, text: Quit the plan}]
    dismiss: [q]
  trust:
    in: trust
    option: '^ +(?P<text>\S.*\S) {2,}(?P<key>[yn])$'
    choices: [{match: '^Yes, proceed$', role: yes}, {match: '^No\b', role: no}]

rules:
  # Older versions do this at the first key.
  - name: starting its session
    when: {status: '\A +\S Starting session…'}
  - name: spinner over the box
    state: thinking
    when: {status: '\A +[^\s◆]'}
  - name: plan
    state: awaiting_confirmation
    when: {status: '\A +◆', plan_keys: ''}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [plan]
      question: [{in: status, match: '\A +◆ (?P<text>.*?)(?: {2}.*)?$'}]
      detail: [{in: above_box, match: '(?:^ {1,2}│(?!─).*\n)+', remove: '^ +│\d*|│ *█?$'}]
  # The list of commands covers the status row.
  - name: commands in mid-turn
    when: {suggestions: '', was: &busy 'thinking|coding|tool_use', footer: 'Enter:queue'}
  - name: error
    state: error
    when: {above_box: '^ {1,2}(?P<coloured>┃)  (?P<error>\S.*(?:\n {1,2}┃.*)*)(?:\n *█?)*\Z'}
    unless: {status: '', modal: ''}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}
    unless: {status: '', modal: ''}

  - name: folder trust
    state: awaiting_confirmation
    when: {trust: ''}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [trust]
      question: [{in: screen, match: '^ +(?P<text>\S.*\?)$'}]
      subject: [{in: screen, match: '\?\n *(?P<text>/.*(?:\n.+)*)'}]
      detail: [{in: screen, match: '^ +\S.*\?\n[\s\S]*?(?=\n.*  y$)'}]
  # In a short window it shows no answer but the user's own.
  - name: question
    state: awaiting_confirmation
    when: {card: '^ +┃  z [(\[]'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers, unfocused]
      question: &question [{in: asked, match: '\A(?: +┃\n)*(?P<text>(?: +┃  \S.*\n?)+)', remove: &bar '^ +┃ {0,2}| +█$'}]
      detail: &detail [{in: asked, remove: *bar}]
  - name: shell permission
    state: awaiting_confirmation
    when: {options: '^ +┃  \d \(.\) Yes, proceed'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: &menus [permission, unfocused]
      question: [{in: asked, match: '\A(?: +┃\n)* +┃  (?P<text>.*)'}]
      # The first row is the model's title. Part of a command would mislead, so nothing may be cut.
      subject:
        - in: asked
          match: '\A(?: +┃\n)*.*\n(?P<text>[\s\S]*)'
          remove: '^ +┃  (?:← → narrow|e edit pattern).*(?=\n +┃\Z)|^ +┃ {0,2}'
          when: {card: '┃\Z'}
          unless: {asked: 'Ctrl-F to|…$'}
      margin: 9
      detail: *detail
  - name: edit permission
    state: awaiting_confirmation
    when: {options: &permits '^ +┃  \d \(.\) Yes\b', asked: '\A(?: +┃\n)* +┃  Allow Edit to '}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: *menus
      question: *question
      subject: [{in: asked, match: 'Allow Edit to (?P<text>.*)\?$'}]
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {options: *permits}
    description: '{question}'
    dialog: {kind: permission, menus: *menus, question: *question, detail: *detail}
  # The turn is over, and the card offers to buy more.
  - name: usage limit
    state: error
    error_kind: usage_limit
    when: {options: '', asked: '^ +┃  (?P<error>You.* (?:limit|credits)\b.*)'}
    unless: {over_card: '\[stop\]$'}
    description: '{error}'
  - name: unknown dialog
    state: awaiting_confirmation
    when: {card: ''}
    unless: {opened_with: '\A/'}
    description: '{question}'
    dialog: {menus: [answers, unfocused], question: *question, detail: *detail}
  - name: unknown dialog over the box
    state: awaiting_confirmation
    when: {status: '\A +◆ (?P<what>.*?)(?: {2}.*)?$'}
    description: '{what}'
    dialog: {question: [{in: status, match: '\A +◆ (?P<text>.*?)(?: {2}.*)?$'}]}
  - name: menu in mid-turn
    when: {modes: alternate, opened_with: &opened '\A(?:/|\Z)', was: *busy}
  - name: menu that the user opened
    state: idle
    when: {modes: alternate, opened_with: *opened}

activities:
  # The status row has the model's title for a command, and a button that sends it to the background.
  - name: shell command
    state: tool_use
    when: {status: '\A +\S (?:Run (?!.*…))?(?P<command>.*?)…?(?: [\d.ms]+)? {2}.*\[↓\]\[stop\]$'}
    description: 'Shell: {command}'
  - name: retrying
    state: thinking
    when: {status: '\A.* (?:Retrying|\| Re)'}
    description: Retrying
  - name: reasoning
    state: thinking
    when: {status: '\A +\S Thinking…'}
    description: Reasoning
  - name: edit
    state: coding
    when: {status: '\A +\S (?:Writing (?:file|edit)|Run (?:Write|Edit) `(?P<file>[^`\n]*))'}
    description: 'Edit: {file}'
  - name: tool
    state: tool_use
    when: {status: '\A +\S Run (?P<tool>.*?)(?: [\d.ms]+)? {2}'}
    description: '{tool}'

errors:
  - {error_kind: usage_limit, match: '(?i)\A(?:Rate limited|API error \(status 429|Retry failed: .*(?:rate limit|too many requests)|.*\(40[23]\).*(?:credits|spending limit)|API error \(status 402|You hit your)'}
  - {error_kind: login, match: '\A(?:Authentication required|Unauthorized \(401\))'}
  - {error_kind: network, match: '(?i)\A(?:Connection failed|Retry failed: .*(?:error sending request|connection)|request error)'}

facts:
  model: [{in: box, match: '^ +╰─+ (?!Run shell command)(?P<text>\S.*?)(?: \(\w+\))?(?: · .*)? ─╯\Z', when: {input: '\A +│ ❯'}}]
  context_tokens: [{in: header, match: ' (?P<text>[\d.]+[KM]?) / [\d.]+[KM]\b'}]
  context_window: [{in: header, match: ' [\d.]+[KM]? / (?P<text>[\d.]+[KM])\b'}]

driving:
  # With the keys in the box, Ctrl-C would clear a draft in place of stopping the turn.
  interrupt: [Tab, C-c, Space]
  echo: '^ {4,5}❯ .*(?:\n {6,}\S.*)*'
  not_answer: '\A[\s\S]*^ +[◆◈] .*|(?: +\d\d?:\d\d(?: [AP]M)?)? *█?$|^ +Worked for [\s\S]*|^ {1,2}╭.*'

launch:
  program: '(.*/)?grok(-native|-\d[\w.-]*)?|@xai-official/grok(@.+)?'
  switches: [--always-approve, --yolo, --trust, -c, --continue, --debug, --disable-web-search, --fork-session,
    --fullscreen, --minimal, --no-alt-screen, --no-plan, --no-subagents, --oauth, --restore-code, --verbatim,
    --include-partial-messages]
  text_options: [--rules, --system-prompt-override, --system-prompt]
  one_shot_options: [-p, --single, --prompt-file, --prompt-json, --json-schema, -h, --help, -v, --version]
  one_shot_subcommands: [agent, clone, completions, cursor-worker, dashboard, doctor, du, disk-usage, export, help,
    inspect, leader, login, logout, mcp, memory, models, plugin, sessions, setup, trace, update, usage, version, v,
    worktree, wrap]
  conversation_options: [-r, --resume, -c, --continue, --fork-session, --restore-code]
  new_id_options: [-s, --session-id]
  folder_options: [--cwd, -w, --worktree, --worktree-ref, --ref]
  config_variable: GROK_HOME
  files:
    folder: .grok
    named_in: active_sessions.json
    id: '"session_id": ?"(?P<text>[\w-]+)",\s*"pid": ?(?P<pid>\d+)'
    transcript: 'sessions/*/{id}/updates.jsonl'
  stored:
    cwd: [{file: summary.json, field: info.cwd}]
    title: [{file: summary.json, field: session_summary}]
    left_out: [{file: summary.json, field: session_kind, regex: '^subagent'}]
  resume:
    arguments: [--resume, '{id}']
    if_transcript_has: '"user_message_chunk"'
  sandbox:
    hosts: [api.x.ai, auth.x.ai, cli-chat-proxy.grok.com]
    url_variables: [GROK_XAI_API_BASE_URL, GROK_CLI_CHAT_PROXY_BASE_URL, GROK_MODELS_BASE_URL]
    variables: [XAI_API_KEY, GROK_CODE_XAI_API_KEY]
    values: {GROK_DISABLE_AUTOUPDATER: '1'}
    config_folder: .grok
    copied:
      - path: .grok/config.toml
        without: [mcp_servers, plugins, marketplace, hooks]
        url_keys: ['model.*.base_url']
        variable_keys: ['model.*.env_key']
      - {path: .grok/auth.json, login: true}
      - {path: .grok/AGENTS.md}
    shown: [.grok/skills, .grok/agents]
    project_settings: [.grok]
    transcripts: [.grok/sessions]
  unattended:
    arguments: [--always-approve, --trust]
    replaces: [--yolo, --permission-mode]
