# Claude Code. The format is described in docs/agent-rules.md.
#
# The interface is a transcript, a status row, an input box and a footer. A dialog or a menu is a panel in place of
# the box. Claude starts its own rows at column 0 and indents everyone else's text, so a quotation matches nothing.
name: claude
process_names: [claude, claude.exe]
command_regex: '@anthropic-ai/claude-code|(?:^|/)claude/versions/\d|(?:^|/)claude(?:\.exe)?$'
tested_versions: [2.0.76, 2.1.197, 2.1.358]

regions:
  box:
    match: '^─.*─\n[❯>!#](?:[\xa0 ].*)?\n(?:(?: .*)?\n)*─{8}.*$(?![\s\S]*^[─▔]{8})'
  input: {in: box, match: '(?<=\n)[❯>!#][\s\S]*(?=\n─)'}
  footer: {below: box}
  # A rule that sits just above a numbered option is inside a question, not at its top.
  panel: {from: '^[─▔]{8}.*$(?!\n(?:❯| ) +(?:\d+\. )?Chat about)'}
  above_panel: {above: panel}
  transcript: {above: box, otherwise: above_panel}
  # The spinner, or the line that ends a turn. Only tips, to-dos and queued prompts come after it.
  status:
    in: transcript
    match: '^[^\w\s●⏺❯>!#∴∷⎿\u2500-\u259f] \S.*(?:\n(?:[ ❯>].*)?)*\Z'
  above_spinner: {in: transcript, before: '^[^\w\s●⏺❯>!#∴∷⎿\u2500-\u259f] \S.*….*(?:\n(?:[ ❯>].*)?)*\Z', otherwise: transcript}
  turn: {in: above_spinner, from: '^[❯>!] |\A'}
  # A running tool's bullet blinks to a space.
  latest: {in: turn, from: '^\S|(?<=\n\n)  \S.*(?:\n {2,6}\S.*){0,3}\n  ⎿|\A'}
  options: {in: dialog, from: '^ *[❯>]? *1\. '}
  dialog: {in: panel, otherwise: screen}
  asked: {in: dialog, above: options}
  pointer: {in: panel, match: '(?:^ {3}\S.*\n)*^ ❯ \S.*(?:\n {3}\S.*)*'}

recognise:
  - {box: '', footer: '\A(?: .*\n|\n)*? .*(?:\? for shortcuts|esc to interrupt|[⏸⏵] .* on\b).*(?:\n(?: .*)?)*\Z'}

draft:
  in: input
  remove: '\A[❯>](?:[\xa0 ]|$)|^  '

menus:
  numbered:
    in: options
    option: '^ *(?P<selected>❯)? *(?P<key>\d)\. (?P<text>.*(?:\n {5,}(?!\d+\. )\S.*)*)'
    choices: &meanings
      - {match: '^Type here to tell', role: no, keys: [Escape]}
      - {match: '^No\b', role: no}
      - {match: '(?i)^Yes.*(?:ask again|always|allow|session|switch to|auto|bypass|remember)', role: always}
      - {match: '^Yes\b', role: yes}
  pointed:
    in: pointer
    option: '^ (?:(?P<selected>❯)| ) (?P<text>.+)'
    choices: *meanings

rules:
  - name: dialog
    state: awaiting_confirmation
    when: {panel: '^ *❯ \S'}
    unless: {box: '', panel: 'Select model'}
    dialog: {kind: other, menus: [numbered, pointed]}
  - name: menu
    state: idle
    when: {panel: 'Select model'}
    unless: {box: ''}
  - name: transcript view
    when: {panel: 'Showing detailed transcript'}
    unless: {box: ''}
  - name: waits for agents
    state: tool_use
    when: {status: '\A. Waiting for \d+ background.*(?:\n(?: .*)?)*\Z'}
  - name: edit
    state: coding
    when: {status: '\A.*…', latest: '\A[●⏺ ] (?:Update|Write)\(|\A {4,}\d+ '}
    unless: {status: '\A.*\(.*thinking'}
  - name: tool
    state: tool_use
    when: {status: '\A.*…', latest: '\A[●⏺ ] .*\n  ⎿'}
  - name: spinner
    state: thinking
    when: {status: '\A.*(?:…|[Rr]etrying)'}
  - name: interrupt hint
    state: thinking
    when: {footer: 'esc to interrupt'}
  - name: error
    state: error
    when: {box: '', transcript: '^(?:[●⏺∷]|  ⎿ ) ?API Error.*(?:\n(?:[^●⏺❯>\n].*)?)*\Z'}
  - name: background shell
    state: idle
    when: {box: '', status: '\A.*still running'}
    overrules: true
  - name: prompt
    state: idle
    when: {box: ''}

facts:
  model:
    - {in: screen, match: '^(?:▝▜█+[▛▀]▘? +|│ +)(?P<text>(?:Opus|Sonnet|Haiku|Fable) [\d.]+)'}
  session_id:
    - {in: screen, match: '^Resume this session with:.*\nclaude .*--resume (?P<text>[0-9a-f-]{36})'}
  turn_tokens:
    - {in: status, match: '\A.*[↑↓] (?P<text>[\d.,]+[km]?) tokens'}
