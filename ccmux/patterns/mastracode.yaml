# Mastra Code. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a list of tasks, an input box, and a status row. The box has `›` as its
# prompt at rest, and a pulsing symbol at work. A permission or a menu is laid over the transcript with no border, and
# only the cursor, which leaves the box, tells that it is there. A question is the transcript's last frame. Frames start
# in column 0 and an answer's text in column 2, so a quotation matches nothing.
name: mastracode
process_names: [mastracode]
command_regex: '/node_modules/mastracode/|\Amastracode@'
tested_versions: [0.32.1]

regions:
  # After the window has become narrower it wraps, with its padding, until the next turn.
  status: {match: '^▐\w+▌.*(?:\n(?![╭│╰]).*){0,12}\Z'}
  above_status: {above: status}
  box: {in: above_status, match: '^╭.*╮\n(?:│.*│\n)+╰.*╯\Z'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  above_box: {above: box}
  panels: {in: above_box, match: '(?:^(?:↳ .*|  Tasks \[\d+/\d+ .*(?:\n    .*)*)\n*)+\Z'}
  transcript: {in: above_box, above: panels, otherwise: above_box}
  # A tall frame pushes its own top off the screen.
  frame: {in: transcript, match: '(?:^╭─.*\n|\A)(?:[│├].*\n)*╰.*\Z'}
  answers: {in: frame, match: '(?:^│ [→ ] .*\n)+'}
  asked: {in: frame, above: answers, otherwise: frame}
  plan_options: {in: transcript, match: '(?:^[→ ]   \S.*\n)+\n\S.*(?:\n\S.*)?\Z'}
  choices: {match: 'Allow\? yes.*(?:\n.*)?'}

recognise:
  - {modes: bracketed_paste, title: '\AMastra Code\b', status: ''}
  - {modes: bracketed_paste, status: '\A▐(?:build|plan|fast|[bpf])▌', box: ''}

draft:
  in: input
  # The commands that fit are listed inside the box.
  remove: '(?<=\A│ [/@][\s\S]*)^│   [→ ] .*|\A│ [^/@]|^│|│$'
  unless:
    before_cursor: &unfocused '\A(?!│ )|.│ *\Z'
    cursor_row: '\A(?!.*│\Z)'
    # An open question ends with grey key hints, or has a pointer. A command's output has a `├` row below it.
    frame: &hints '^│ (?P<faint>[^\s$»]).* · .*\n(?:│.*\n)?╰.*\Z|^│ → .*│\n(?:│.*\n)*╰.*\Z'

menus:
  approval:
    in: choices
    option: '(?:(?<=Allow\? )(?=yes)|(?<=Allow\? yes  )(?=no\b)|(?<=Allow\? yes  no  )(?=always)|(?=Yolo\b))(?P<text>(?P<key>\w)\w+(?: allow(?: \w+)?)?)'
    choices:
      - {match: '^yes$', role: yes, text: 'Yes'}
      - {match: '^no$', role: no, text: 'No'}
      - {match: '^(?:always|Yolo)', role: always}
  answers: &answers
    in: answers
    option: '^│ (?:(?P<selected>→)| ) (?:\[(?P<ticked>.)\] |✎ )?(?P<text>\S.*?)(?: {2}(?P<description>[^\s│].*?))? *│$'
  # It takes the options' place.
  empty_field:
    in: frame
    option: '^│ +│\n│ +│\n│ (?P<text>(?P<selected>Enter) to submit)'
    choices: [{match: '', text: Your answer, takes_text: true}]
  # The access lasts for the whole conversation.
  access:
    <<: *answers
    choices: [{match: '^Yes$', role: always}, {match: '^No$', role: no}]
  plan:
    in: plan_options
    option: '^(?:(?P<selected>→)| )   (?P<text>\S.*?)(?: —(?P<description>.*))?$'
    choices: [{match: '^Approve$', role: yes}, {match: '^Use as', role: always}, {match: '^Request changes', role: no}]

rules:
  - name: access to a folder
    state: awaiting_confirmation
    when: {frame: *hints, asked: '\A╭.*\n│ Question +│\n│ Grant sandbox access to '}
    unless: &elsewhere {before_cursor: *unfocused, cursor_row: '\A(?!.*│\Z)'}
    description: '{question}'
    dialog:
      kind: permission
      menus: [access]
      question: &question [{in: asked, match: '\A(?:╭.*\n│.*\n)?(?P<text>(?:│ +[^\s│].*\n?)+)', remove: &border '^│|│$'}]
      detail: &detail [{in: asked, remove: '^│|│$|^[╭╰].*'}]
  - name: question
    state: awaiting_confirmation
    when: {frame: *hints}
    unless: *elsewhere
    description: '{question}'
    dialog: {kind: question, menus: [answers, empty_field], question: *question, detail: *detail}
  - name: error
    state: error
    when: {screen: '^│ ›.*\n(?:│.*\n)*╰.*\n▐|^▐.*\d[smh] ×', transcript: '^ (?P<coloured>Error): (?P<error>.*(?:\n \S.*)*)(?:\n {3}\S.*(?:\n \S.*)*)?\Z'}
    unless: *elsewhere
    description: '{error}'
  - name: symbol in the box
    state: thinking
    when: {input: '\A│ [^›/@]'}
    unless: *elsewhere
  # The prompt takes a moment to fade. The clock starts anew after a question, and stops with no mark at an interruption.
  - name: clock after a prompt
    state: thinking
    when:
      status: &first_second '▌ 1s(?! [✓×])'
      input: '\A│ › +│\Z'
      transcript: '^│ » .*\n(?:│.*\n)*╰.*(?:\n\n Created thread.*(?:\n \S.*)?)?\Z'
    unless: *elsewhere
    lasts: 1
  - name: clock in its first second
    state: thinking
    when: {box: '', status: *first_second, was: awaiting_confirmation|thinking}
    unless: *elsewhere
    lasts: 1
  - name: prompt
    state: idle
    when: {input: '\A│ ›'}
    unless: *elsewhere
  # The first character of a command takes the prompt's place.
  - name: command after a turn
    state: idle
    when: {input: '\A│ [/@]', status: '\d[smh] [✓×]'}
    unless: *elsewhere
  - name: command
    when: {input: '\A│ [/@]'}
    unless: *elsewhere

  - name: shell permission
    state: awaiting_confirmation
    when: {screen: '(?P<coloured>⚠) Tool Approval.*\n.*\n.*  Tool: execute_command\b'}
    unless: &twice {screen: 'Tool Approval Required[\s\S]*Tool Approval Required'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [approval]
      question: &title [{in: screen, match: '⚠ (?P<text>Tool Approval Required)'}]
      # The transcript shows on both sides, so only one row with nothing to its right is known to be the whole command.
      subject:
        - in: screen
          match: '  Arguments:.*\n.*?    command: (?P<text>\S+(?: \S+)*?)(?<!…| lines\))(?: {2,}[│╮╯┤─]+)?\n.*\n.*  Allow\? yes'
      # The start of the first argument.
      excerpt: &excerpt [{in: screen, match: '  Arguments:.*\n.*?    \w+: (?P<text>\S.*?)(?: \(\d+|  |$)', unless: *twice}]
      detail: &arguments
        - in: screen
          match: '  Arguments:.*\n(?P<text>(?:.*\n){1,30}?).*\n.*  Allow\? yes'
          remove: '^.*?(?=    \w+: )|^[│╭╰├][─│╮╯ ]*(?=  \S)|  [│╮╯┤─]+$'
  - name: edit permission
    state: awaiting_confirmation
    when: {screen: '(?P<coloured>⚠) Tool Approval.*\n.*\n.*  Tool: (?:write_file|string_replace_lsp|ast_smart_edit)\b'}
    unless: *twice
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [approval]
      question: *title
      subject: [{in: screen, match: '  Arguments:.*\n.*?    path: (?P<text>\S+)(?<!…)(?: {2,}[│╮╯┤─]+)?\n.*    \w+: '}]
      excerpt: *excerpt
      detail: *arguments
  - name: tool permission
    state: awaiting_confirmation
    when: {screen: '(?P<coloured>⚠) Tool Approval.*\n.*\n.*  Tool: (?P<tool>\S+)'}
    description: 'Use {tool}?'
    dialog:
      kind: permission
      menus: [approval]
      question: [{in: screen, match: '⚠ Tool Approval.*\n.*\n.*  (?P<text>Tool: \S+)'}]
      excerpt: *excerpt
      detail: *arguments
  - name: plan
    state: awaiting_confirmation
    when: {plan_options: '\A[→ ]   Approve'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [plan]
      question: [{in: transcript, match: '^(?P<text>Plan: .*)'}, {in: plan_options, match: 'Approve'}]
      detail: [{in: transcript, match: '(?:^│.*\n)+(?=╰.*\n\n[→ ]   Approve)', remove: *border}]
  - name: menu in mid-turn
    when: {status: '', opened_with: &opened '\A(?:/|\Z)', was: 'thinking|coding|tool_use'}
    unless: {opened_with: '\A\Z'}
  - name: menu that the user opened
    state: idle
    when: {status: '', opened_with: *opened, was: idle|error}
  - name: not yet drawn for the new size
    when: {just_resized: ''}

activities:
  - name: shell command
    state: tool_use
    when: {frame: '^│ \$ (?P<command>.*?) *⋯? *│\n(?:│.*\n)*(?<=⋯ *│\n)╰.*\Z'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {frame: '^╰── (?:write|edit) (?P<file>.*?) ?⋯\Z'}
    description: 'Edit: {file}'
  - name: tool
    state: tool_use
    when: {frame: '^╰── (?P<tool>.*?) ?⋯\Z'}
    description: '{tool}'
  - name: reasoning
    state: thinking
    when: {transcript: '^  Thinking\.\.\.\Z'}
    description: Reasoning

errors:
  - {error_kind: usage_limit, match: '\ARate limited'}
  - {error_kind: login, match: '\AAuthentication failed'}
  - {error_kind: network, match: '\A(?:Network error|Request timed out|Cannot connect to API)'}

facts:
  model: [{in: status, match: '\A▐(?:build|plan|fast|[bpf])▌(?:[^\s▌]*/)?(?P<text>[^\s▌/]+)[▌ ]'}]

driving:
  interrupt: [C-c]
  echo: '^╭.*╮\n│ » .*\n(?:│.*\n)*╰.*╯'
  not_answer: '\A[\s\S]*^(?:╰.*|  Thinking\.\.\.| Created thread: .*)$|^╭.*|^  Tasks \[\d[\s\S]*'

launch:
  program: '(.*/)?mastracode(@[^/]+|/dist/cli\.js)?'
  one_shot_options: [-p, --prompt, --acp, -h, --help]
  one_shot_subcommands: [plugin]
  data_variables: [MASTRA_APP_DATA_DIR, MASTRA_DB_PATH, XDG_DATA_HOME]
  # It goes on with its folder's latest conversation by itself, and cannot be told which.
  resume: {arguments: []}
  sandbox:
    hosts: [api.anthropic.com, console.anthropic.com, api.openai.com, auth.openai.com, chatgpt.com]
    url_variables: [OPENAI_BASE_URL]
    variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY, MASTRACODE_MODEL_ID, MASTRA_TELEMETRY_DISABLED]
    values: {MASTRACODE_DISABLE_UPDATE_CHECK: '1'}
    copied:
      - {path: .local/share/mastracode/settings.json, without: [storage], url_keys: ['customProviders.*.url']}
      - {path: .local/share/mastracode/auth.json, login: true}
    project_settings: [.mastracode]
    transcripts: [.local/share/mastracode/mastra.db, .local/share/mastracode/mastra.db-wal]
  unattended:
    values: {MASTRACODE_YOLO: '1'}
    settings:
      .local/share/mastracode/settings.json: >-
        {"preferences": {"yolo": true},
        "onboarding": {"skippedAt": "2026-01-01T00:00:00Z", "version": 1, "quietModePreferenceSelected": true}}
