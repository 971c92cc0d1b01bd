# Gemini CLI. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a spinner row, an input box and a footer. A dialog or a menu is a frame in
# place of the last three. An answer is indented by two columns, so a quotation matches nothing. The bottom of the screen
# is erased before each redraw: such a frame must match no rule, so that the state holds.
name: gemini
process_names: [gemini, gemini-cli, gemini.js]
command_regex: '@google/gemini-cli'
tested_versions: [0.24.0, 0.58.0, 0.72.0]

# On the alternate screen, the transcript has a scrollbar. A menu under the transcript is wider.
aside: '(?<=^[ │╭╰].{28,}[ │╮╯])(?!(?s:.*+)(?<=╯\n*))[█▄▀]$'

regions:
  # An earlier prompt has the same shape as the box. The live one has a rule over it, a placeholder, or a footer.
  framed_box:
    match: '(?x)
      (?: (?<=^─{8,}\n(?:(?:[ ].*)?\n){1,3}) | (?=╭ | .*\n[ ].[ ]+Type[ ]your | .*\n(?:(?:[ ].*)?\n)+[▀─]+\n[ ]?[\w~/]) )
      (?!(?:.*\n)+?[ ]?[✦✕ℹ╭▄\u2801-\u28ff])
      ^(?: [▄─]{8,}\n[ ](?:[>!*]|\(r:\))(?:[ ].*)?\n(?:(?:[ ][ ].*)?\n)*[▀─]{8,} | ╭─+╮\n│[ ][>!*][ ].*\n(?:│.*\n)*╰─+╯ )$'
  # With 256 colours it has no border, only a background.
  under_rule: {after: '^─{8,}$'}
  bare_box:
    in: under_rule
    match: '(?x) (?<=\A(?:[ ].*\n){0,2}\n{0,2}) (?![\s\S]*^[ ]?[✦✕ℹ╭▄▀\u2801-\u28ff])
      ^[ ](?:[>!*]|\(r:\))(?:[ ].*)? (?: (?:\n+[ ]{3}.*)+(?=\n\n[ ]\S) | (?:\n[ ]{3}.*)* )$'
  box: {in: framed_box, otherwise: bare_box}
  input: {in: framed_box, match: '(?<=\n)[\s\S]*(?=\n)', otherwise: bare_box}
  footer: {below: box}
  above_box: {above: box}
  # A long tip can squeeze the spinner out of its row.
  spinner: {in: above_box, match: '^(?: ?[\u2801-\u28ff] (?!Initializing|Connecting to|Resuming|Waiting for auth)| ?[^\s✦│>].*\(esc to cancel, \d|Tip: ).*(?:\n(?:[ ─].*|[A-Z].*)?){0,12}\Z'}
  transcript: {in: above_box, above: spinner, otherwise: above_box}
  turn: {in: transcript, from: '^ [>$] |^> |\A'}
  latest: {in: turn, from: '^[✦✕ℹ]|^(?:│ |  )[✓x⊶⊷-]  \S|^ Thinking|\A'}

  bottom: {to: '^ ?╰─+╯(?=(?:\n+ *(?:Press (?i:ctrl.[os])|[\u2801-\u28ff] Waiting for user).*(?:\n.*){0,6})?\Z)'}
  # A tall dialog pushes its own top off the screen.
  dialog: {in: bottom, from: '^ ?╭|\A'}
  options: {in: dialog, from: '^ ?│ +(?:● +)?1\. '}
  asked: {in: dialog, above: options, otherwise: dialog}
  quoted: {in: asked, match: '(?:^│ │.*\n)+'}

recognise:
  - {modes: bracketed_paste, input: '\A.? ?[>*] +Type your message or @path'}
  - {modes: bracketed_paste, options: '● ', dialog: 'Trusting a folder allows Gemini'}
  - {title: '^(?:◇  Ready|✦  Working)', box: ''}
  - {title: '^✋  Action Required \(', options: '● '}

draft:
  in: input
  remove: '\A│? [>*]|^│|│$'
  placeholder: '\A(?:Type your message or @.*|Press \x27.*\x27 for \w+ mode\.)\Z'
  # In shell mode, a prompt would run as a command.
  unless: {input: '\A│? [!(]'}

menus:
  numbered:
    in: options
    option: '^ ?│ +(?:(?P<selected>●) +)?(?P<key>\d)\. (?P<text>.*(?:\n ?│ {6}\S.*)*)'
    remove: '│|\(esc\)'
    # Any yes that is not known to be narrow may grant more than was asked.
    choices:
      - {match: '^(?:No\b|Don.t trust)', role: no}
      - {match: '^(?:Allow once|Yes, allow once|Yes|Trust folder(?: \(.*)?)$', role: yes}
      - {match: '^(?:Yes|Allow|Trust parent)\b', role: always}
  # The rows under an answer describe it, and an answer that starts with "Yes" approves nothing.
  answers:
    in: options
    option: &answer '^│ +(?:(?P<selected>●) +)?(?P<key>\d)\. +(?:\[(?P<ticked>.)\] )?(?P<text>.*?) *│$(?P<description>(?:\n│ {6,}(?!\d\. )[^\s│].*)*)'
    remove: '│'
    choices: [{match: '^Enter a custom value', takes_text: true}]
  submit:
    in: dialog
    option: '^│ (?P<text>Enter to submit)'
    choices: [{match: '', text: Submit, keys: [Enter]}]
  plan:
    in: options
    option: *answer
    choices:
      - {match: '^Yes, manually', role: yes}
      - {match: '^Yes\b', role: always}
      - {match: '^Type your feedback', takes_text: true}

rules:
  - name: spinner over the box
    state: thinking
    when: {spinner: ''}
  - name: busy title over the box
    state: thinking
    when: {box: '', title: '^[✦⏲]'}
  - name: command that has the keyboard
    state: thinking
    when: {turn: '^│ [⊶⊷]  .* to unfocus\) │$'}
  - name: error
    state: error
    when: {turn: '^✕ \[?(?:API Error:[\s\S]*?"message":\s*"(?!\{))?(?P<error>(?:[^"\]\n]|\n  (?=\S))+)(?![\s\S]*^(?:✦|╭|ℹ Request cancelled))'}
    unless: {turn: '\A ?> /'}
    description: '{error}'
  - name: error taller than the window
    state: error
    when: {latest: '\Aℹ This request failed'}
    description: The request failed
  # It is drawn before Gemini asks about the folder, and a prompt's Enter would answer that.
  - name: box that takes no paste yet
    state: starting
    when: {box: '', modes: '\A(?!.*bracketed_paste)'}
    unless: {was: '\A(?!starting)'}
    lasts: 2
  - name: prompt
    state: idle
    when: {box: ''}

  - name: finished tool at the bottom of a redraw
    when: {was: '', dialog: '^│ [✓x⊶⊷o-]  \S', modes: bracketed_paste}
    unless: {dialog: '^│ \? '}
  - name: folder trust
    state: awaiting_confirmation
    when: {options: &pointer '^ ?│ +● ', dialog: '^ ?│ +(?:● +)?1\. Trust folder'}
    unless: {opened_with: '\A/'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [numbered]
      question: [{in: asked, match: 'Do you trust[^?]*\?', remove: '│'}]
      subject: [{in: options, match: '1\. Trust folder \((?P<text>.*)\)'}]
      detail: &detail [{in: asked, remove: '^ ?│(?: [│╭╰])?|(?:[│╮╯] )?│$|─{8,}|^ ?[╭╰]|[╮╯]$'}]
  - name: plan
    state: awaiting_confirmation
    when: {options: '\A│ +(?:● +)?1\. +Yes, automatically accept'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [plan]
      question: [{in: asked, match: 'Ready to start[^?]*\?', remove: '│'}]
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {dialog: '\A.*\n│ Answer Questions|^│ +(?:● +)?\d\.  Enter a custom value'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers, submit]
      question: [{in: asked, match: '(?:\A|Answer Questions.*\n│ +│\n(?:│ ←.*\n│ +│\n)?)(?P<text>(?:│ \S.*\n?)+)', remove: '│'}]
      detail: [{in: dialog, remove: '^│|│$|^[╭╰].*|(?<=^│ )●|(?<=^│ )Enter to .*'}]
  - name: shell permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^│ (?:\? +Shell |Allow execution of:? (?:\[Shell\]|\x27))'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: &question [{in: asked, match: '^│ (?P<text>(?:Allow execution|Apply this|Do you want)[^?]*\?)', remove: '│'}]
      subject:
        - {in: quoted, remove: '^│ │|│ │$'}
        - {in: asked, match: '^│ \?  Shell .*\n(?:.*\n)*?│ +│\n(?P<text>(?:.*\n)+?)│ +│\n│ Allow execution of:', remove: '^│|│$'}
        # The frame around the command is empty until Gemini has measured it. Part of a command would mislead.
        - {in: asked, match: '^│ \? +Shell +(?P<text>[^…\n]*?)(?: \[current .*| {3}\d+ of \d+ │| +│)\n(?!│ {8,}[^ │])'}
      margin: 6
      detail: *detail
      whole: [{asked: '^│ \? +Shell [\s\S]*^│ ╭[\s\S]*^│ ╰'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^│ Apply this change\?'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '^│ \? +(?:WriteFile +Writing to|Edit +Create|Edit) +(?P<text>.*?)(?:: .*| {3}.*| +│)$'}]
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {options: *pointer, dialog: '^│ +(?:● +)?1\. (?:Yes, a|A)llow once', asked: '^│ \? +(?P<tool>\S+)'}
    description: '{tool}: {subject}'
    dialog: &tool
      kind: permission
      menus: [numbered]
      question: *question
      subject:
        - {in: asked, match: '^│  - (?P<text>https?://\S+)'}
        - {in: asked, match: '^│ \? +\S+ +(?P<text>.*?)(?: {3}.*| +│)$'}
      detail: *detail
  - name: tall permission
    state: awaiting_confirmation
    when: {options: *pointer, dialog: '^│ +(?:● +)?1\. (?:Yes, a|A)llow once'}
    description: '{question}'
    dialog: *tool

  - name: menu that a script opened
    state: awaiting_confirmation
    when: {opened_by_paste: '\A/', options: *pointer, modes: bracketed_paste}
    description: '{question}'
    dialog: &unknown
      menus: [numbered]
      question: [{in: asked, match: '^ ?│ +(?P<text>[A-Z][^.\n]*\?) +│'}, {in: asked, match: '\A.*\n(?: ?│ +│\n)* ?│ +(?:[?>] +)?(?P<text>.*?) *│'}]
      detail: *detail
  - name: menu in mid-turn
    when: {dialog: '', opened_with: &opened '\A(?:/|\Z)', was: &busy 'thinking|coding|tool_use'}
    unless: {title: '^[✋◇]'}
  - name: menu that the user opened
    state: idle
    when: {dialog: '', opened_with: *opened, modes: bracketed_paste}
    unless: {title: '^[✋✦]', dialog: 'powering down|Interaction Summary'}
  - name: known menu
    state: idle
    when: {dialog: '\A.*\n│ +│\n│ +(?:> )?(?:Select (?:Model|Theme|Editor)|Settings) '}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {options: *pointer, modes: bracketed_paste}
    description: '{question}'
    dialog: *unknown
  - name: restarting
    state: active
    when: {screen: '^ ?Gemini CLI is restarting.*(?:\n.+)?\Z', was: awaiting_confirmation|active}
    description: Starting

activities:
  - name: retrying
    state: thinking
    when: {spinner: '\A.{0,3}Trying to reach'}
    description: Retrying
  - name: edit in progress
    state: coding
    when: {turn: '^(?:│ |  )[⊶⊷]  (?:Edit|WriteFile) +(?:Writing to )?(?P<file>.*?)(?:: .*| → .*| +│)?$'}
    description: 'Edit: {file}'
  - name: running tool
    state: tool_use
    when: {turn: '^(?:│ |  )[⊶⊷]  (?P<tool>\S+)(?:(?<=Shell) Command)? *(?P<subject>.*?)(?: \[current working.*| {3}.*| *│)?$(?![\s\S]*^✦)'}
    unless: {latest: '\A✦'}
    description: '{tool}: {subject}'
  - name: edit
    state: coding
    when: {latest: '\A(?:│ |  )✓  (?:Edit|WriteFile) +(?:Writing to )?(?P<file>.*?)(?:: .*| → .*| +│)?$'}
    description: 'Edit: {file}'
  - name: edit taller than the window
    state: coding
    when: {latest: '\A(?:│| {4}) +\d+ ', said: '\A(?P<edit>Edit\b.*)'}
    description: '{edit}'
  - name: output taller than the window
    state: tool_use
    when: {latest: '\A│', was: tool_use, said: '\A(?P<tool>.*)'}
    unless: {latest: '\A│ [✓x-]  '}
    description: '{tool}'
  - name: headline
    state: thinking
    when: {spinner: '\A ?[\u2801-\u28ff] (?!Thinking).+ \(esc to'}
    description: Reasoning

facts:
  model:
    - {in: footer, match: '(?:  |· )(?P<text>(?:gemini|gemma)-\d[\w.-]*+(?!…)|Auto(?: \(Gemini [\d.]+\))?(?= |$))(?=.*\Z)'}
  session_id:
    - in: screen
      match: '^│ +(?:Session ID:|To resume this session:)[^0-9]*?(?P<text>(?:[0-9a-f][\s│]*){8}(?:-[\s│]*(?:[0-9a-f][\s│]*){4}){3}-(?:[\s│]*[0-9a-f]){12})'
      remove: '│'
      when: {dialog: '^│  (?:Interaction Summary|To resume this session)'}
      unless: {dialog: '^│ [✓x⊶⊷?]  '}

driving:
  echo: '^▄{8,}\n > .*\n(?:(?: .*)?\n)*▀{8,}|^> .*(?:\n  .*)*|(?<!▄\n)^ > .*(?:\n   .*)*'
  not_answer: '\A[\s\S]*^✦|(?:^(?: Press Ctrl| {20}|.*\? for shortcuts).*\n)*(?:^─{8,}\n(?:.*\n){0,3})?^(?:[▄─╭]─*▄*╮?| > .*)\Z'

launch:
  program: '(.*/)?gemini(\.js)?|(.*/)?@google/gemini-cli(@[^/]+|/dist/index\.js)?'
  switches: [-d, --debug, --skip-trust, -s, --sandbox, -y, --yolo, --screen-reader, --raw-output,
    --accept-raw-output-risk]
  prompt_options: [-i, --prompt-interactive]
  one_shot_options: [-p, --prompt, -h, --help, -v, --version, --acp, --experimental-acp, -l, --list-extensions,
    --list-models, --list-sessions, --delete-session]
  one_shot_subcommands: [mcp, extensions, extension, skills, skill, hooks, hook, gemma, models]
  conversation_options: [-r, --resume, --session-id, --session-file, -w, --worktree]
  new_id_options: [--session-id]
  read_arguments: [--include-directories, '{folder}']
  config_variable: GEMINI_CLI_HOME
  resume:
    arguments: [--resume, '{id}']
    # Gemini opens every chat with a message of its own, in the user's name.
    if_transcript_has: '"(?:type|role)": ?"(?:user|assistant|gemini)"(?!,"content":\[\{"text":"<session_context>)'
  stored:
    folder: ''
    each: '.gemini/tmp/*/chats/session-*.json*'
    id: [{field: sessionId}]
    cwd: [{file: ../.project_root}]
    title: [{field: $set.summary}, {field: summary}]
    left_out: [{field: sessionId, where: {kind: subagent}}]
  sandbox:
    hosts: [generativelanguage.googleapis.com, cloudcode-pa.googleapis.com, oauth2.googleapis.com, www.googleapis.com]
    url_variables: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL, CODE_ASSIST_ENDPOINT]
    variables: [GEMINI_API_KEY, GEMINI_MODEL, GOOGLE_API_KEY, 'GOOGLE_GENAI_*', 'GOOGLE_CLOUD_PROJECT*',
      GOOGLE_CLOUD_LOCATION]
    values: {GEMINI_SANDBOX: 'false'}
    copied:
      - {path: .gemini/settings.json, without: [mcpServers]}
      - {path: .gemini/.env}
      - {path: .gemini/GEMINI.md}
      - {path: .gemini/google_accounts.json}
      - {path: .gemini/oauth_creds.json, login: true}
    shown: [.gemini/commands, .gemini/policies, .gemini/skills]
    project_settings: [.gemini]
    transcripts: [.gemini/tmp]
  unattended:
    arguments: [--yolo]
    replaces: [-y, --approval-mode]
    settings:
      .gemini/settings.json: '{"general": {"enableAutoUpdate": false}, "ide": {"hasSeenNudge": true}}'
      .gemini/trustedFolders.json: '{"{checkout}": "TRUST_FOLDER"}'
    defaults: {.gemini/settings.json: '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
