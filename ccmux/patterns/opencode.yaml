# opencode. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, an input box with a bar at its left, and a footer. A dialog takes the place
# of the last two, and a menu floats over everything. An answer is indented by five columns, so a quotation matches nothing.
name: opencode
process_names: [opencode, .opencode, opencode-ai]
command_regex: '/opencode-(?:ai|(?:linux|darwin)-[\w-]+)/bin/'
tested_versions: [1.2.27, 1.18.10, 1.19.5]

# A wide window has a sidebar, which ends with the version. The transcript can have a scrollbar, but the logo is none.
aside: '(?<=.{60})  • OpenCode \S+\s*\Z|(?<=.{30} )(?![\s\S]*█▀▀█)(?=[^╹]*+╹)[█▄▀]$'

regions:
  box: {match: '^ +┃\n(?: +┃(?:  .*)?\n)+ +(?![\s\S]*^ {2,5}[▣┃])╹.*'}
  input: {in: box, match: '(?<=\A.*\n)[\s\S]*?(?=\n +┃\n(?: +┃  .*\n)+ +╹)'}
  agent_row: {in: box, after: '^ +┃$', before: '╹'}
  last_rows: {last: 4}
  footer: {below: box, otherwise: last_rows}
  transcript: {above: box}
  # `▣` follows the answer that is being written.
  written: {in: transcript, before: '(?:^     ctrl\+x down view sub.*\n+)?^     ▣ ', otherwise: transcript}
  latest: {in: written, match: '(?:^.+\n?)+\Z'}

  panel: {match: '(?:^  ┃.*\n?)+\Z'}
  buttons: {in: panel, match: '^  ┃   (?:Allow once|Confirm) .*'}
  asked: {in: panel, above: buttons, otherwise: panel}
  options: {in: panel, from: '^  ┃  1\. '}
  question: {in: panel, above: options, otherwise: panel}

# Kilo, a fork, differs in its title and its logo.
recognise:
  - {modes: alternate, title: &not_kilo '\A(?!Kilo CLI)', box: '', footer: 'ctrl\+p|esc interrupt', screen: '\A[^🬺]*+\Z'}
  - {modes: alternate, title: *not_kilo, screen: '^  ┃  △ Permission required', buttons: ''}

draft:
  in: input
  remove: '^ +┃'
  placeholder: '\A(?:Ask anything|Run a command)(?:…|\.\.\.) "[\s\S]*"\Z'
  unless: {screen: &menu '    (?P<faint>esc)(?:$|  )(?<=\w {4,}esc *)(?<![■⬝].*)', agent_row: '┃  Shell(?:  |$)'}

menus:
  buttons:
    in: buttons
    option: '(?<=┃   |[a-z]   )(?P<text>[A-Z][a-z]+(?: [a-z]+)?)'
    previous: Left
    next: Right
    choices:
      - {match: '^Allow once', role: yes}
      - {match: '^(?:Allow|Confirm)', role: always}
      - {match: '^(?:Reject|Cancel)', role: no, keys: [Escape]}
  answers:
    in: options
    option: '^  ┃  (?P<key>\d)\. (?:\[(?P<ticked>.)\] )?(?P<text>.+)(?P<description>(?:\n  ┃ {5,}\S.*)*)'
    remove: ' ✓$|┃'
    choices: [{match: '^Type your own answer', takes_text: true}]
    key_opens_field: true
  submit:
    in: panel
    option: '(?P<text>enter (?:submit|confirm))(?=.*(?:\n.*){0,3}\Z)'
    choices:
      - {match: submit, text: Submit, keys: [Enter]}
      - {match: confirm, text: Reject, role: no, keys: [Enter]}

rules:
  - name: shell permission
    state: awaiting_confirmation
    when: {buttons: Allow once, asked: '^  ┃  △ .*\n  ┃    # '}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [buttons]
      question: &question [{in: asked, match: '△ (?P<text>.*)'}]
      subject: [{in: asked, match: '\A(?:.*\n)*?  ┃  \$ (?P<text>[\s\S]*)', remove: '^  ┃'}]
      margin: 6
      breaks_after: './-'
      detail: &detail [{in: asked, remove: '^  ┃|(?<= )[█▀▄]$'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {buttons: Allow once, asked: '^  ┃  △ .*\n  ┃    . Edit '}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [buttons]
      question: *question
      subject: [{in: asked, match: '△ .*\n  ┃    . Edit (?P<text>.*(?:\n  ┃ {6}\S.*)*)', remove: '┃'}]
      detail: *detail
  - name: other permission
    state: awaiting_confirmation
    when: {buttons: '', panel: '^  ┃  △ |enter\s+confirm'}
    description: '{subject}'
    dialog:
      kind: permission
      menus: [buttons]
      question: *question
      subject:
        - {in: asked, match: '△ .*\n  ┃    . (?P<text>.*(?:\n  ┃ {6}\S.*)*)', remove: '┃'}
        - {in: asked, match: '△ (?P<text>.*)'}
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {panel: '^  ┃  (?:⇆|↑↓|enter)[\s\S]*esc[\s\S]*(?:dis|miss).*(?:\n  ┃.*){0,3}\Z'}
    unless: {box: ''}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers, submit]
      question: [{in: question, match: '\A(?:  ┃(?:   .*)?\n)*(?P<text>(?:  ┃  \S.*\n?)+)', remove: '┃'}]
      detail: [{in: panel, remove: '^  ┃(?:  (?:⇆|↑↓) .*)?|✓'}]
  - name: reason for a refusal
    state: awaiting_confirmation
    when: {panel: '\A  ┃\n  ┃  △ Reject permission'}
    unless: {box: ''}
    description: '{question}'
    dialog: {kind: permission, menus: [submit], question: *question}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {panel: '\A(?:  ┃\n)?  ┃  △ '}
    unless: {box: ''}
    description: '{question}'
    dialog: {menus: [buttons], question: *question, detail: *detail}

  # In a narrow window, a message about a retry overwrites the rest of the footer.
  - name: progress bar
    state: thinking
    when: {footer: '^ {1,3}(?:[■⬝]|\[⋯\])'}
  - name: interrupt hint
    state: thinking
    when: {box: '', footer: 'esc (?:again to )?interrupt|attempt #\d'}
  - name: error
    state: error
    when:
      was: error|thinking|coding|tool_use
      written: &error '(?<!^  ┃.*\n)^  ┃\n  ┃  (?![#←→$%⚙\d ])(?=(?P<faint>.))(?P<error>.*?)(?: +┃.*)?(?:\n  ┃  .*)*\n  ┃\Z'
    unless: {screen: *menu}
    description: '{error}'
  - name: error with its notice
    state: error
    when: {written: *error, transcript: '┃ {8,}┃$'}
    unless: {screen: *menu}
    description: '{error}'
  - name: menu over a dialog
    when: {screen: *menu, was: awaiting_confirmation}
  - name: prompt
    state: idle
    when: {box: ''}
  - name: menu
    state: idle
    when: {screen: *menu, modes: alternate}
  - name: subagent's view
    when: {was: '', last_rows: '┃.*Parent .*Prev '}

activities:
  - name: retrying with a count
    state: thinking
    when: {footer: 'attempt\s+#(?P<attempt>\d+)'}
    description: 'Retrying (attempt {attempt})'
  - name: retrying
    state: thinking
    when: {footer: '\[retrying|attempt\s+#\d'}
    description: Retrying
  - name: shell command
    state: tool_use
    when: {written: '(?<!^  ┃.*\n)^  ┃\n(?:  ┃  #.*\n  ┃\n)?  ┃  [\u2801-\u28ff⋯] (?P<command>.*)'}
    description: 'Shell: {command}'
  - name: reasoning
    state: thinking
    when: {latest: '\A {5}[\u2801-\u28ff⋯] Thinking(?::|$)'}
    description: Reasoning
  - name: edit in the making
    state: coding
    when: {latest: '^ {5}~ Preparing (?:edit|write|patch)(?:…|\.\.\.)\Z'}
  - name: edit
    state: coding
    when: {latest: '(?:\A  ┃\n  ┃  [←#]|^ {5}←(?=.*\Z)) (?:Edit|Write|Wrote|Patched|Created|Deleted|Moved) (?P<file>.*)'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {latest: '^ {5}[\u2801-\u28ff⋯] (?!Thinking|Working)(?P<action>[A-Z].*)'}
    description: '{action}'
  - name: edit taller than the window
    state: coding
    when: {latest: '\A(?:  ┃ {3,}.*\n)*?  ┃ +\d+ ', said: '\A(?P<edit>Edit: .*)'}
    unless: {latest: '\A  ┃\n  ┃  \S'}
    description: '{edit}'
  - name: output taller than the window
    state: tool_use
    when: {latest: '\A  ┃', was: tool_use, said: '\A(?P<tool>.*)'}
    unless: {latest: '^  ┃  \$ '}
    description: '{tool}'

facts:
  # The provider's name follows the model's, in grey.
  model:
    - {in: agent_row, match: '┃  (?!Shell )\S+(?: auto)?(?: · |  (?=\S))(?P<text>.*?)(?: · .*|  .*)?$', skip_faint: true, unless: {screen: *menu}}
  session_id:
    - in: screen
      match: '^  Continue  opencode -s\s+(?P<text>(?:s\n?e\n?s\n?_)(?:\n?[0-9A-Za-z]){26})'
      unless: {modes: alternate}

driving:
  interrupt: [Escape, Escape]
  # A tool's output has the same bar as a prompt.
  echo: '(?<=\n\n|\A\n)  ┃\n  ┃  (?![$#←→%⚙] ).*\n(?:  ┃.*\n)*'
  not_answer: '\A[\s\S]*^  ┃.*\n(?=\n {5}[^▣])|^  ┃.*|^     ▣ .*'

launch:
  program: '(.*/)?\.?opencode(\.exe)?|opencode-ai(@.+)?'
  switches: [--print-logs, --pure, --mdns, -c, --continue, --fork, --auto, --mini, --no-replay]
  lists: [--cors]
  prompt_options: [--prompt]
  one_shot_options: [-h, --help, -v, --version]
  one_shot_subcommands: [completion, acp, mcp, attach, run, debug, providers, auth, agent, upgrade, uninstall, serve,
    web, models, stats, export, import, github, pr, session, plugin, plug, db]
  conversation_options: [-c, --continue, -s, --session, --fork]
  positionals: folder
  data_variables: [XDG_DATA_HOME, OPENCODE_DB, OPENCODE_DISABLE_CHANNEL_DB]
  resume: {arguments: [--session, '{id}']}
  stored:
    folder: .local/share/opencode
    each: 'opencode*.db'
    variable: OPENCODE_DB
    query: >-
      select id, directory, case when title not like 'New session - %' then title else (
        select json_extract(part.data, '$.text') from message join part on message_id = message.id
        where message.session_id = session.id and json_valid(part.data) and json_extract(part.data, '$.type') = 'text'
        and json_extract(part.data, '$.synthetic') is not 1 order by message.time_created, part.id
      ) end, time_updated / 1000.0
      from session where parent_id is null and exists (select 1 from message where session_id = session.id)
  sandbox:
    hosts: [opencode.ai, models.dev,
      api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai]
    variables: [OPENCODE_API_KEY, 'OPENCODE_DISABLE_*', ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY]
    values: {OPENCODE_DISABLE_AUTOUPDATE: '1'}
    copied:
      - {path: .config/opencode/opencode.json, without: [mcp], url_keys: ['provider.*.options.baseURL']}
      - {path: .config/opencode/opencode.jsonc, without: [mcp], url_keys: ['provider.*.options.baseURL']}
      - {path: .config/opencode/AGENTS.md}
      - {path: .local/share/opencode/auth.json, login: true}
    project_settings: [.opencode]
    needs_ignore_file: [.opencode]
    transcripts: ['.local/share/opencode/opencode.db', '.local/share/opencode/opencode.db-wal']
  unattended: {arguments: [--auto]}
