# Crush. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, an input box whose rows begin with `:::`, and a row of key hints, which a
# notice covers for some seconds. A dialog or a menu floats over them in a coloured frame, and takes the cursor from the
# box. The transcript is indented by three columns and its frames are grey, so a quotation matches nothing.
#
# A window of 120 columns or more has a sidebar. It is not cut off with `aside`, since a dialog reaches into it. So a row
# that begins with 80 spaces counts as empty.
name: crush
process_names: [crush]
command_regex: '@charmland/crush(?:[/@]|$)'
tested_versions: [0.7.2, 0.46.1]

regions:
  box: {match: '^(?:   >|  !| :::)(?: .*)?(?:\n :::(?: .*)?){2,}$'}
  last_row: {last: 1}
  footer: {below: box, otherwise: last_row}
  above_box: {above: box}
  # The counts of queued prompts and of to-dos are in small frames above the box.
  transcript: {in: above_box, before: '^    ╭─+╮.*\n    │ .*\n    ╰.*\Z', otherwise: above_box}
  turn: {in: transcript, from: '^ │ |\A'}

  dialog: {from: '╭─+╮.*\n.*│  ?Permission Required ╱', to: '│.*\n.*╰─+╯'}
  buttons: {in: dialog, match: '│ +Allow(?: +| +│.*\n.*│ +)Allow for Session(?: +| +│.*\n.*│ +)Deny +│'}
  request: {in: dialog, above: buttons, after: '\A.*\n.*'}
  yes_or_no: {match: '^(?:.*│)? +Yep! +Nope\b'}

recognise:
  - {modes: alternate, title: '\Acrush [~/]'}
  - {modes: alternate, screen: '\A.*Charm™ '}

draft:
  in: box
  remove: '^(?:   >|  !| :::)|(?<=^.{88,})(?<=   )\S.*'
  unless: {modes: &no_cursor '\Aalternate(?!.*cursor)', cursor_row: '\A(?!   >|  !| :::)', screen: &frame '(?P<coloured>╭)─{30,}╮'}

menus:
  buttons:
    in: buttons
    option: '(?P<text>Allow for Session(?=[\s\S]*Deny +│)|Allow(?= +(?:│.*\n.*│ +)?Allow for Session)|Deny(?= +│))'
    choices:
      - {match: '^Allow$', role: yes, keys: [a]}
      - {match: '^Allow ', role: always, keys: [s]}
      - {match: '^Deny', role: no, keys: [d]}
  # A yes quits, or begins a turn that writes a file, so `approve` must not pick it.
  yes_or_no:
    in: yes_or_no
    option: '(?P<text>Yep!|Nope)'
    choices: [{match: Yep, keys: [y]}, {match: Nope, role: no, keys: [n]}]
    dismiss: [n]

rules:
  - name: shell permission
    state: awaiting_confirmation
    when: {modes: *no_cursor, dialog: *frame, request: '\A.*\n.*│ Tool bash +│'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [buttons]
      question: &question [{in: dialog, match: '\A.*\n.*│  ?(?P<text>[^╱│\n]+) ╱'}]
      # What is beside the frame goes, and so does the scrollbar.
      subject:
        - in: request
          match: '\A(?:.*\n){2}(?:.*│ +│.*\n.*│ Path .*\n.*\n.*│ Command +│.*\n|(?:.*│ (?: {5})?\S.*│.*\n)+?).*│ +│.*\n(?P<text>[\s\S]*)'
          remove: &beside '^(?: │(?=.*│.*│))?[^│\n]*│|(?: [┃│] )?│[^│\n]*$'
      margin: 5
      breaks_after: '-'
      detail: &detail [{in: request, remove: *beside}]
  - name: edit permission
    state: awaiting_confirmation
    when: {modes: *no_cursor, dialog: *frame, request: '\A.*\n.*│ Tool (?:write|edit|multiedit) +│'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [buttons]
      question: *question
      subject:
        - in: request
          match: '\A(?:.*\n)*?(?P<text>.*│ File .*(?:\n.*│ {6}\S.*)*)'
          remove: '^.*?│(?: File| {5})(?= \S)|│[^│\n]*$'
      # The frame may be much narrower than the window, and a path goes on in every further row.
      margin: 1000
      breaks_after: '-'
      detail: *detail
  - name: other permission
    state: awaiting_confirmation
    when: {modes: *no_cursor, dialog: *frame}
    description: '{subject}'
    dialog:
      kind: permission
      menus: [buttons]
      question: *question
      subject: [{in: request, match: '\A.*\n.*│ Tool (?P<text>[^│\n]+)'}]
      detail: *detail
  - name: question before quitting
    state: awaiting_confirmation
    when: {modes: *no_cursor, screen: *frame, yes_or_no: '│'}
    description: '{question}'
    dialog: {menus: [yes_or_no], question: [{in: screen, match: '│ +(?P<text>[^│\n]+\?) +│.*\n.*\n.*Yep!'}]}
  - name: dialog that is cut until it is drawn again
    when: {modes: *no_cursor, just_resized: '', was: awaiting_confirmation}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {modes: *no_cursor, screen: *frame}
    description: '{question}'
    dialog: {question: [{in: screen, match: '(?P<coloured>╭)─{30,}╮.*\n.*│  ?(?P<text>[^╱│\n]+) ╱'}]}
  - name: offer to describe the project
    state: awaiting_confirmation
    when: {modes: *no_cursor, yes_or_no: '\A    Yep!', screen: '\A  ╱'}
    unless: {box: ''}
    description: '{question}'
    dialog:
      menus: [yes_or_no]
      question: [{in: screen, match: '\A(?:  ╱.*\n)+\s*(?P<text>[^?]+\?)'}]
      detail: [{in: screen, match: '\?\n(?P<text>[\s\S]*?)\n    Yep!'}]

  - name: hint to cancel
    state: thinking
    when: {footer: '\A esc (?:cancel|press again|clear queue)'}
  - name: error
    state: error
    when:
      # The error of a tool follows that tool's row.
      transcript: '(?<!^ [ ▌] × .*\n.*\n)^ [ ▌]  (?P<highlighted>ERROR)  (?P<title>.*?)(?:   .*)?$(?:\n ?▌?(?: {78}.*)?\n [ ▌] (?P<details>(?:\S.*\n [ ▌] )*\S.*?)(?:   .*)?$)?(?:\n(?: {80}.*)?)*+\Z'
    unless: {screen: *frame}
    description: '{title}: {details}'
  - name: prompt
    state: idle
    when: {box: '', footer: &hints '\A (?:tab +focus|(?:/ or )?ctrl\+p)'}
  - name: menu over the box
    state: idle
    when: {before_cursor: &filter '│ > ', screen: *frame, footer: *hints}
  # A notice hides the hint to cancel, so only the end of the transcript tells whether the turn is over.
  - name: notice before the first prompt
    state: idle
    when: {box: '', footer: &notice '\A (?P<highlighted>[A-Z]+!?)  ', screen: '\A  ╱'}
  - name: notice after a turn
    state: idle
    when:
      box: ''
      footer: *notice
      transcript: '^ [ ▌] (?:◇ .* ─{3,}|Canceled|(?<!× .*\n.*\n.*) ERROR  .*(?:\n ?▌?(?: {78}.*)?(?:\n [ ▌] \S.*)+)?| +ERROR  (?:user denied permission|Permission denied))(?:   .*)?(?:\n(?: {80}.*)?)*+\Z'
  - name: menu over a notice
    when: {before_cursor: *filter, screen: *frame, footer: *notice}
  - name: notice in mid-turn
    state: thinking
    when: {box: '', footer: *notice}
    weak: true
  - name: menu that fills the window
    when: {before_cursor: *filter, screen: *frame, opened_with: ''}

activities:
  - name: shell command
    state: tool_use
    when: {turn: '^ [ ▌] {1,3}(?P<coloured>●) Bash (?P<command>.*?)(?:   .*)?\n.*\n [ ▌] +Waiting for tool'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {turn: '^ [ ▌] {1,3}(?P<coloured>●) (?:Write|Edit|Multi-Edit) (?:(?P<file>.*?)(?:   .*)?\n.*\n [ ▌] +Waiting for tool)?'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {turn: '^ [ ▌] {1,3}(?P<coloured>●) (?P<tool>\S+)(?: (?P<subject>.*?)(?:   .*)?\n.*\n [ ▌] +Waiting for tool)?'}
    description: '{tool}: {subject}'
  - name: reasoning
    state: thinking
    when: {turn: '^ [ ▌] (?P<coloured>\S{15}) Thinking\.*(?:   .*)?$'}
    description: Reasoning

# The message is the name of the HTTP status, and then the API's own words.
errors:
  - {error_kind: usage_limit, match: '(?i)\A(?:(?:API Error: .*": 402 )?Payment Required|No credits|[^:]*: .*(?:quota|usage limit|credit balance))'}
  - {error_kind: login, match: '\A(?:API Error: .*": 40[13] )?(?:Unauthorized|Forbidden)'}
  - {error_kind: network, match: '\A[^:]*: (?:.*: )?(?:Post "|dial tcp|unexpected EOF)'}

facts:
  model:
    - {in: screen, match: '(?:^  |(?<=^.{88,}) )◇ (?P<text>\S.*?)(?: via .*)?$', unless: {screen: *frame}}
    - {in: turn, match: '^ [ ▌] ◇ (?P<text>\S.*?)(?: via .*)? \S+ ─{3}', unless: {screen: *frame}}

driving:
  interrupt: [Escape, Escape]
  # A longer paste would become an attached file, and leave the box empty.
  paste_lines: 8
  echo: '^ │ .*(?:\n │.*)*'
  not_answer: '^   ◇ .* ─{3,}.*|(?<=^.{88,})(?<=   )\S.*'

# This version has no option that opens a conversation, so there is no `resume`.
launch:
  program: '(.*/)?crush|@charmland/crush(@.+)?'
  switches: [-d, --debug, -y, --yolo]
  one_shot_options: [-h, --help, -v, --version]
  one_shot_subcommands: [completion, dirs, help, login, logs, models, projects, run, schema, stats, update-providers]
  folder_options: [-c, --cwd]
  sandbox:
    hosts: [catwalk.charm.sh, hyper.charm.land,
      api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: ['CRUSH_DISABLE_*', DO_NOT_TRACK, ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    copied:
      - {path: .config/crush/crush.json, without: [mcp], url_keys: ['providers.*.base_url']}
      - {path: .local/share/crush/crush.json, without: [mcp], url_keys: ['providers.*.base_url'], login: true}
      - {path: .local/share/crush/providers.json}
    shown: [.config/crush/skills, .config/crush/commands]
    transcripts: [.crush/crush.db, .crush/crush.db-wal]
  unattended:
    # The file `init` in its data folder says that it has already offered to describe the project.
    arguments: [--yolo, --data-dir, '{home}/.crush']
    replaces: [-D, --data-dir]
    settings: {.crush/init: '{"offered": true}'}
