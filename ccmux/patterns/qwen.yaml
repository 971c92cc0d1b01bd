# Qwen Code. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a spinner row, an input box between two rules, and a footer. Only those
# rules start at column 0, and an answer is indented by four columns, so a quotation matches nothing. A tool asks at the
# end of the transcript, with no box under it. Any other dialog or menu is a frame in place of the box. While the
# transcript moves, each of its rows ends in a scrollbar. In 0.20, a tool's mark has one more space on each side.
name: qwen
process_names: [qwen, qwen-code]
command_regex: '@qwen-code/qwen-code'
tested_versions: [0.20.1, 0.24.4]

regions:
  box: {match: '^─{8}.*\n(?:[>!*]|\(r:\))(?: .*)?\n(?:(?: .*)?\n)*─{8,}$'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  above_box: {above: box}
  # A long phrase wraps, and queued prompts come under it.
  spinner: {in: above_box, match: '^  [\u2801-\u28ff](?! Initializing| Connecting to).*(?:\n(?:  .*)?){0,12}\Z'}
  transcript: {in: above_box, above: spinner, otherwise: above_box}
  turn: {in: transcript, from: '^  > |\A'}
  latest: {in: turn, from: '^  (?:[◆✕●∵∴✓⊶⊷ox?-]| [✓⊶⊷ox?-]  )|\A'}

  waiting: {match: '^  [\u2801-\u28ff] ?Waiting for user.*(?:\n(?:  .*)?){0,8}\Z'}
  over_waiting: {above: waiting}
  # A tall request pushes its own top off the screen.
  request: {in: over_waiting, from: '^  (?:\? | \?  )|\A'}
  options: {in: request, from: '^   [›❯ ] (?:\[.\] )?1\. '}
  asked: {in: request, above: options, otherwise: request}

  bottom: {to: '^ {2,3}╰─+╯?(?=(?:\n+ *Press .*)?\Z)'}
  frame: {in: bottom, from: '^ {2,3}╭|\A'}
  frame_options: {in: frame, from: '^ +│ +(?:› +)?1\. '}

recognise:
  - {modes: bracketed_paste, title: '^(?:\S+ )?Qwen - ', box: ''}
  - {modes: bracketed_paste, screen: '^(?:  |.{30,})│ >_ Qwen Code \(v', title: '\A(?:Qwen - |\Z)'}
  - {modes: bracketed_paste, frame: 'Trusting a folder allows Qwen', frame_options: '› '}
  - {title: '^\S+ Qwen - ', waiting: ''}

draft:
  in: input
  remove: '\A[>*]|\u200b'
  # A suggested prompt is in colour, but for its first letter, on which the cursor is.
  placeholder: '\A(?:Type your message or @.*\Z|[^/@[](?P<coloured>.))'
  # In shell mode, a prompt would run as a command.
  unless: {input: '\A[!(]'}

menus:
  numbered:
    in: options
    option: '^   (?:(?P<selected>›)| ) (?P<key>\d)\. (?P<text>.*(?:\n {8}\S.*)*)'
    remove: &decoration '[█│]$|^ +│|\(esc\)'
    choices: &choices
      - {match: '^(?:No\b|Don.t trust)', role: no}
      - {match: '^(?:Yes, allow once|Yes, and manually approve edits|Yes|Trust folder(?: \(.*)?)$', role: yes}
      - {match: '^(?:Yes|Always|Allow|Trust parent)\b', role: always}
  framed:
    in: frame_options
    option: '^ +│ +(?:(?P<selected>›) +)?(?P<key>\d)\. (?P<text>.*)'
    remove: *decoration
    choices: *choices
  # Where several answers may be picked, a digit only moves the pointer.
  boxes:
    in: options
    option: '^   (?:(?P<selected>❯)| ) \[(?P<ticked>.)\] \d\. (?P<text>.*)'
    remove: *decoration
    choices: &fields [{match: '^(?:> )?Type something', takes_text: true}, {match: '^> ', takes_text: true, typed: true}]
  answers:
    in: options
    option: '^   (?:(?P<selected>❯)| ) (?P<key>\d)\. (?P<text>.*)(?:\n {8}(?P<description>\S.*?) *[█│]?$)?'
    remove: *decoration
    choices: *fields

rules:
  - name: slash command that may only open a menu
    when: {box: '', just_sent: '\A/', was: idle}
  # Such a command is not repeated in the transcript.
  - name: spinner of a slow slash command
    when: {was: idle, spinner: '\([0-2]s\b'}
    unless: {latest: '\A(?:  > | {4})'}
  - name: spinner over the box
    state: thinking
    when: {spinner: ''}
  - name: busy footer
    state: thinking
    when: {footer: '^  Enter to steer'}
  - name: error
    state: error
    when: {latest: '\A  ✕\S? \[?(?:API Error: )?(?P<error>[^\]\n█│]+)'}
    unless: {turn: '\A  > /'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}

  - name: plan
    state: awaiting_confirmation
    when: {options: '\d\. No, keep planning'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [numbered]
      question: &question [{in: asked, match: '^   (?P<text>[A-Z].*(?:\n   \S.*)*)(?:\n *[█│])*\Z', remove: *decoration}]
      detail: &detail [{in: asked, remove: '(?:← *)?[█│]$|←$'}]
  - name: question
    state: awaiting_confirmation
    when: {options: '^   ❯ '}
    description: '{question}'
    dialog:
      kind: question
      menus: [boxes, answers]
      question: [{in: asked, match: '(?:^   \S.*\n?)+(?=(?: *[█│]\n?)*\Z)', remove: *decoration}]
      detail: *detail
  - name: shell permission
    state: awaiting_confirmation
    when: {options: '', asked: '\A {2,3}\? +Shell |^   Allow execution of'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: *question
      # Part of a command would mislead, so its top must be on the screen.
      subject:
        - in: asked
          match: '\A {2,3}\? +Shell .*\n(?:.*\n)*? *[█│]?\n(?P<text>(?:(?: {5}.*)?\n)+?) *[█│]?\n   \S'
          remove: '[█│]$'
          unless: {asked: '^ +\.\.\. (?:first|last) \d+ lines? hidden'}
      detail: *detail
  - name: edit permission
    state: awaiting_confirmation
    when: {options: '', asked: '^   Apply this change\?'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '\A {2,3}\? +(?:WriteFile Writing to|Edit Create|Edit) (?P<text>.*?)(?:: .*| +←.*)$'}]
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {waiting: ''}
    description: '{subject}'
    dialog:
      kind: permission
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '\A {2,3}\? +(?P<text>.*?)(?: +←.*)?$'}]
      detail: *detail
  - name: folder trust
    state: awaiting_confirmation
    when: {frame_options: '1\. Trust folder'}
    unless: {opened_with: '\A/'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [framed]
      question: &framed_question [{in: frame, match: '^ +│ +(?P<text>[A-Z][^.\n]*\?)'}, {in: frame, match: '\A.*\n(?: +│ *│?\n)* +│ +(?:> )?(?P<text>[^│\n]*)'}]
      subject: [{in: frame_options, match: '1\. Trust folder \((?P<text>.*)\)'}]
      detail: &framed_detail [{in: frame, remove: '^ +[│╭╰]|[│╮╯]$|─{8,}'}]
  - name: menu that a script opened
    state: awaiting_confirmation
    when: {frame: '', opened_by_paste: '\A/'}
    description: '{question}'
    dialog: &unknown {menus: [framed], question: *framed_question, detail: *framed_detail}
  - name: menu in mid-turn
    when: {frame: '', opened_with: &opened '\A(?:/|\Z)', was: 'thinking|coding|tool_use'}
    unless: {title: '^Qwen'}
  - name: menu that the user opened
    state: idle
    when: {frame: '', opened_with: *opened}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {frame_options: '› '}
    description: '{question}'
    dialog: *unknown
  - name: restarting
    state: active
    when: {screen: '^ *Qwen Code is restarting.*(?:\n.+)?\Z|^  \S Initializing\.\.\.\Z', was: awaiting_confirmation|active}
    description: Starting

activities:
  - name: edit
    state: coding
    when: {latest: '\A {2,3}[✓⊶⊷] +(?:Edit|WriteFile) (?:Writing to |Create )?(?P<file>.*?)(?:: .*| *[█│])?$'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {turn: '^ {2,3}[⊶⊷] +(?P<tool>\S+) *(?P<subject>.*?)(?: {3}.*| *[█│])?$(?![\s\S]*^  ◆)'}
    description: '{tool}: {subject}'
  - name: tool taller than the window
    state: tool_use
    when: {latest: '\A {4}', was: tool_use, said: '\A(?P<tool>.*)', spinner: '↑ \S+ tokens'}
    description: '{tool}'
  - name: edit taller than the window
    state: coding
    when: {latest: '\A {4,}\d+ ', said: '\A(?P<edit>Edit: .*)'}
    description: '{edit}'
  - name: reasoning
    state: thinking
    when: {latest: '\A  ∵'}
    description: Reasoning

errors:
  - {error_kind: login, match: '\A40[13]\b'}
  - {error_kind: network, match: '\AConnection error'}

facts:
  model:
    - {in: footer, match: '\A  ➜ .* · (?P<text>(?!git:)[^\s·…]+)(?:$|  | · )'}
  turn_tokens: [{in: spinner, match: '[↑↓] (?P<text>[\d.]+k?) tokens'}]
  session_id:
    - {in: screen, match: '^To continue this session, run\s+qwen --resume\s+(?P<text>(?:[0-9a-f-]\n?){36})', unless: {box: ''}}

driving:
  # It restarts on the answer. If it is still starting then, it leaves a lock behind and hangs.
  trust_delay: 4
  echo: '^  > .*(?:\n    .*)*'
  not_answer: '\A[\s\S]*^  ◆\S?|[█│]$|^─{8}.*'

launch:
  program: '(.*/)?qwen(-code)?|(.*/)?@qwen-code/qwen-code(@[^/]+|/cli(-entry)?\.js)?'
  switches: [-d, --debug, --bare, --safe-mode, --insecure, --chat-recording, -s, --sandbox, -y, --yolo, --telemetry,
    --telemetry-log-prompts, --experimental-lsp, --openai-logging, --screen-reader, -c, --continue, --fork-session,
    --restore-ask-user-question, --include-partial-messages]
  lists: [--allowed-mcp-server-names, --allowed-tools, -e, --extensions, --include-directories, --add-dir,
    --fallback-model, --core-tools, --exclude-tools, --disabled-slash-commands]
  prompt_options: [-i, --prompt-interactive]
  one_shot_options: [-p, --prompt, --acp, -l, --list-extensions, -h, --help, -v, --version]
  one_shot_subcommands: [auth, board, channel, extensions, hooks, mcp, review, sandbox, serve, sessions, update]
  conversation_options: [-c, --continue, -r, --resume, --session-id, --fork-session, --worktree]
  new_id_options: [--session-id]
  config_variable: QWEN_HOME
  nesting_variables: [QWEN_CODE_SESSION_ID]
  files:
    folder: .qwen
    named_in: 'sessions/{pid}.json'
    id: '"sessionId": ?"(?P<text>[\w-]+)"'
    transcript: 'projects/*/chats/{id}.jsonl'
    moved:
      - part: projects
        to: projects
        variable: QWEN_RUNTIME_DIR
        setting: '^(?!\s*//).*"runtimeOutputDir"\s*:\s*"(?P<text>[^"]+)"'
        settings_files: ['{cwd}/.qwen/settings.json', settings.json]
  resume:
    arguments: [--resume, '{id}']
    if_transcript_has: '"type": ?"user"'
  stored:
    title: [{field: systemPayload.customTitle}]
  sandbox:
    hosts: [chat.qwen.ai, portal.qwen.ai, dashscope.aliyuncs.com, dashscope-intl.aliyuncs.com]
    url_variables: [OPENAI_BASE_URL]
    variables: [OPENAI_API_KEY, OPENAI_MODEL, DASHSCOPE_API_KEY]
    values: {QWEN_SANDBOX: 'false'}
    config_folder: .qwen
    copied:
      - path: .qwen/settings.json
        without: [mcpServers]
        url_keys: [security.auth.baseUrl, 'modelProviders.*.*.baseUrl']
        variable_keys: ['modelProviders.*.*.envKey']
      - {path: .qwen/.env}
      - {path: .qwen/QWEN.md}
      - {path: .qwen/oauth_creds.json, login: true}
    shown: [.qwen/commands, .qwen/skills]
    project_settings: [.qwen]
    transcripts: [.qwen/projects]
  unattended:
    arguments: [--yolo]
    replaces: [-y, --approval-mode]
    settings:
      .qwen/settings.json: '{"general": {"enableAutoUpdate": false}, "ide": {"hasSeenNudge": true}}'
      .qwen/trustedFolders.json: '{"{checkout}": "TRUST_FOLDER"}'
