# Kimi Code. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a spinner row, panels for to-dos and queued prompts, an input box, and a
# footer of two rows. A dialog or a menu is a panel between two rules, in place of the box. Rules, borders and marks are
# in column 1, the spinner is in column 2, and an answer's text starts in column 3, so a quotation matches nothing.
name: kimi
process_names: [kimi, kimi-code]
command_regex: '@moonshot-ai/kimi-code'
tested_versions: [0.42.0, 2.1.0, 2.11.1]

regions:
  # The banner is a frame too, but it has no prompt and no footer.
  box: {match: '^ (?:╭.*╮\n │ [>!] |╭─+ ↑ .*╮\n │).*│\n(?: │.*│\n)* ╰.*╯$'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {last: 2}
  above_box: {above: box}
  panels: {in: above_box, match: '(?:^ ─{8,}(?:\n(?:  .*)?)+)+\Z'}
  over_panels: {in: above_box, above: panels, otherwise: above_box}
  # Its tip wraps.
  spinner: {in: over_panels, match: '^  [\u2801-\u28ff🌑-🌘].*(?:\n  .*)*\Z'}
  transcript: {in: over_panels, above: spinner, otherwise: over_panels}
  turn: {in: transcript, from: '^ [✨❯] |\A'}
  latest: {in: turn, from: '^ [●✗✨❯\u2801-\u28ff] |\A'}

  over_footer: {to: '^ ─{8,}(?=(?:\n \S.*\n.*)?\Z)'}
  # A tall dialog pushes its own top off the screen.
  panel: {in: over_footer, from: '^ ─{8,}\n|\A'}
  options: {in: panel, from: '^   [▶ ] 1\. '}
  answers: {in: panel, match: '(?:^   (?:→ |  )?\[[\d ✓]\] .*\n(?: {6,}[^\s[].*\n)*)+'}
  asked: {in: panel, above: options, otherwise: panel}

recognise:
  - {modes: bracketed_paste, screen: '^ │ .*Welcome to Kimi Code!', box: ''}
  - {modes: bracketed_paste, footer: ' context: [\d.]+% \([\d.]+[kM]?/[\d.]+[kM]?\)\Z', box: ''}
  - {modes: bracketed_paste, panel: '^   [❯ ] Don.t trust\n +Exit Kimi Code'}
  - {modes: bracketed_paste, panel: '\A ─+\n  Trust this project\?\n  ↑↓ navigate · '}

draft:
  in: input
  remove: '\A │ >|^ │|│$'
  # In shell mode, a prompt would run as a command.
  unless: {input: '\A │ !'}

menus:
  numbered:
    in: options
    option: '^   (?:(?P<selected>▶)| ) (?P<key>\d)\. (?P<text>.*)'
    choices:
      - {match: '^(?:Reject with feedback|Revise)\b', takes_text: true, field_keys: [Enter]}
      - {match: '^Reject$', role: no}
      - {match: '^Approve(?: once)?$', role: yes}
      - {match: '^Approve for', role: always}
  answers:
    in: answers
    option: '^   (?:(?P<selected>→) |  )?\[(?:(?P<key>\d)|[ ✓])\] (?P<text>.*)(?:\n {9}(?P<description>\S.*))?'
    choices: [{match: '^Other$', takes_text: true, field_keys: [Enter]}, {match: '^Other:$', takes_text: true}, {match: '^Other: ', takes_text: true, typed: true}]
  pointed:
    in: panel
    option: '^   (?:(?P<selected>❯)| ) (?P<text>Trust this folder|Trust and continue|Don.t trust|Exit)$'
    choices: [{match: '^Trust', role: yes}, {match: '^(?:Don|Exit)', role: no}]

rules:
  - name: spinner over the box
    state: thinking
    when: {spinner: ''}
  # In 0.42, the reasoning's own spinner, which stands in place of its mark, is the only one.
  - name: reasoning in the transcript
    state: thinking
    when: {latest: '\A [\u2801-\u28ff] '}
    description: Reasoning
  - name: compacting
    state: thinking
    when: {latest: '\A [● ] Compacting context'}
    description: Compacting
  # An answer could hold the same words, but not in colour.
  - name: error
    state: error
    when: {latest: '^   (?P<coloured>Error): (?P<error>.*(?:\n \S.*)*)(?:\n   If this persists.*(?:\n \S.*)*)?\Z'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}

  - name: folder trust
    state: awaiting_confirmation
    when: {panel: '^   [❯ ] (?:Don.t trust|Trust and continue)$'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [pointed]
      question: [{in: panel, match: '^  (?P<text>Trust this \w+\?)'}]
      subject: [{in: panel, match: '^  (?P<text>/.*(?:\n  \S.*)*)'}]
      detail: &detail [{in: asked, remove: '─{8,}|^   ▶|^ +↑/?↓ .*'}]
  - name: plan
    state: awaiting_confirmation
    when: {options: &pointer '^   ▶ \d', asked: '^   ▶ Ready to build'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [numbered]
      question: &question [{in: asked, match: '\A ─.*\n   ▶ (?P<text>.*)'}]
      detail: *detail
  - name: shell permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '\A ─.*\n   ▶ Run this command\?'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '^   \$ (?P<text>.*(?:\n   [ ·] .*|\n   ·)*)', remove: '^   ·'}]
      margin: 3
      detail: *detail
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '\A ─.*\n   ▶ (?:Write this file|Apply these edits)\?'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '\A.*\n.*\n\n   (?:[+-]\d+ )*(?P<text>.*)'}]
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {options: '\A   [▶ ] 1\. Approve'}
    description: '{question}'
    dialog: {kind: permission, menus: [numbered], question: *question, detail: *detail}
  - name: question
    state: awaiting_confirmation
    when: {answers: '', panel: '\A ─.*\n  question$|←/→/tab switch'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: [{in: panel, match: '^  (?:\? |(?=Ready to submit))(?P<text>.*(?:\n +(?!Type your answer, then)\S.*)*)'}]
      detail: *detail
  - name: menu in mid-turn
    when: {panel: '', opened_with: &opened '\A/', was: 'thinking|coding|tool_use'}
  - name: menu that the user opened
    state: idle
    when: {opened_with: *opened}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {options: *pointer}
    description: '{question}'
    dialog: {menus: [numbered], question: *question, detail: *detail}
  - name: not yet redrawn after a resize
    when: {just_resized: ''}

activities:
  - name: retrying
    state: thinking
    when: {spinner: '\A  \S+ Retrying'}
    description: Retrying
  # While the model writes, the spinner is braille, and an answer may start with any words.
  - name: shell command
    state: tool_use
    when: {spinner: &moon '\A  [🌑-🌘]', turn: '^ ● Running a command · \$ (?P<command>.*)'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {spinner: *moon, latest: '\A ● Us(?:ing|ed) (?:Write|Edit) \((?P<file>.*)\)'}
    description: 'Edit: {file}'
  - name: tool
    state: tool_use
    when: {spinner: *moon, turn: '^ ● Using (?P<tool>\S+)(?: \((?P<subject>.*)\))?'}
    description: '{tool}: {subject}'
  - name: several files
    state: tool_use
    when: {spinner: *moon, latest: '\A ● Reading (?P<files>\d+ files)'}
    description: 'Read: {files}'
  # From 2.11, calls in a row share one grey title, which is in the present tense while one of them runs.
  - name: group with an edit
    state: coding
    when: {spinner: *moon, latest: '^   (?:.*, )?(?P<faint>[Ee]diting) (?P<files>\d+ files?)'}
    description: 'Edit: {files}'
  - name: group of tools
    state: tool_use
    when: {spinner: *moon, latest: '^   (?P<tools>(?:.*, )?(?P<faint>\w+ing) (?:\S+ )?\d.*)'}
    description: '{tools}'
  - name: tool taller than the window
    state: tool_use
    when: {spinner: *moon, latest: '\A  ', was: tool_use, said: '\A(?P<tool>.*)'}
    description: '{tool}'
  - name: reasoning
    state: thinking
    when: {spinner: '\A  \S Thinking…'}
    description: Reasoning

errors:
  - {error_kind: login, match: '\A\[(?:provider\.auth_error|auth\.)'}
  - {error_kind: network, match: '\A\[provider\.connection_error'}

facts:
  model:
    - {in: footer, match: '\A (?:.*?  )??(?P<text>[^\s│]\S*(?: \S+)*?)(?: thinking(?:: \w+)?)?  [~/…].*\n +.*context: '}
  context_tokens: [{in: footer, match: 'context: \S+ \((?P<text>[\d.]+[kM]?)/.*\Z'}]
  context_window: [{in: footer, match: 'context: \S+ \(\S+/(?P<text>[\d.]+[kM]?)\)\Z'}]
  session_id:
    - {in: screen, match: '^ │  Session: +(?P<text>session_[0-9a-f-]{36})'}
    - {in: screen, match: '^ To resume this session: kimi -r\s+(?P<text>session_(?:\s*[0-9a-f-]){36})\Z'}

driving:
  echo: '^ ✨ .*(?:\n {4}.*)*|^ ❯ .*(?:\n {3}.*)*'
  not_answer: '\A[\s\S]*^ ●|^ ─{8}[\s\S]*|^ ╭.*|^  Worked for .*'

launch:
  program: '(.*/)?kimi(-code)?|(.*/)?@moonshot-ai/kimi-code(@[^/]+|/dist/main\.mjs)?'
  switches: [-c, --continue, -y, --yolo, --auto, --plan]
  one_shot_options: [-p, --prompt, -h, --help, -V, --version]
  one_shot_subcommands: [export, fork, provider, session, acp, web, server, rc, remote, login, doctor, vis,
    install-desktop, migrate, upgrade, update]
  # An agent profile belongs to a new conversation, and is refused beside --session.
  conversation_options: [-S, --session, -r, --resume, -c, --continue, --agent, --agent-file]
  config_variable: KIMI_CODE_HOME
  files:
    folder: .kimi-code
    named_in: 'sessions/*/session_*/state.json'
    id: '/(?P<text>session_[\w-]+)/state\.json'
    transcript: 'sessions/*/{id}/agents/main/wire.jsonl'
  resume:
    arguments: [--session, '{id}']
  stored:
    cwd: [{file: ../../state.json, field: cwd}, {file: ../../state.json, field: workDir}]
    title: [{file: ../../state.json, field: title}]
  sandbox:
    hosts: [api.kimi.com, auth.kimi.com, api.moonshot.ai, api.moonshot.cn]
    url_variables: [KIMI_MODEL_BASE_URL]
    variables: ['KIMI_MODEL_*', KIMI_API_KEY, KIMI_DISABLE_TELEMETRY]
    values: {KIMI_CODE_NO_AUTO_UPDATE: '1'}
    config_folder: .kimi-code
    copied:
      - {path: .kimi-code/config.toml, url_keys: ['providers.*.base_url']}
      - {path: .kimi-code/credentials/kimi-code.json, login: true}
    project_settings: [.kimi-code]
    transcripts: [.kimi-code/sessions]
  unattended:
    arguments: [--auto]
    replaces: [-y, --yolo, --plan]
    settings: {'.kimi-code/workspace-trust/wd_{folder_key}': '{"root": "{folder}", "trustedAt": 1}'}
