# GitHub Copilot CLI. docs/agent-rules.md describes the format.
#
# From the top, the interface is a row of tabs, a transcript with a scrollbar, the folder's name, an input box, and a
# footer, which has the spinner. The box has a bar at its left, or with 256 colours lies between two rules. A dialog is a
# frame in place of the last three, and a question a panel. Only these start at column 0, so a quotation matches nothing.
name: copilot
process_names: [copilot]
command_regex: '@github/copilot(?:-(?:linux|linuxmusl|darwin)-\w+)?(?:/|@|$)'
tested_versions: [1.0.75, 1.0.78, 1.0.102]

# The list of sessions, whose border runs down to the last row.
aside: '(?=.*\n*\Z)^(?P<left>(?![│╰])[^│\n]{12,}+│)'

regions:
  box: {match: '^(?:─{8,}\n[❯!](?: .*)?\n(?:(?:  .*)?\n)*─{8,}|╻▄{8,}\n(?:┃.*\n)+╹▀{8,})$'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  above_box: {above: box}
  transcript: {in: above_box, before: '^ [~/].*\Z', otherwise: above_box}
  latest: {in: transcript, from: '^ (?!❯ .*\n   └ \[pending)\S|\A'}

  bottom: {to: '^╰─+╯?\Z'}
  dialog: {in: bottom, from: '^╭|\A'}
  options: {in: dialog, from: '^│ [❯ ] ?1\. '}
  asked: {in: dialog, above: options, otherwise: dialog}
  quoted: {in: asked, match: '(?:^│ │.*\n)+'}

  # The field for an answer of one's own opens below a question, and looks like the input box.
  over_field: {in: above_box, match: '^─{8,}\n(?:(?: .*)?\n)+ ❯ Other \(type your answer below\)\n(?:(?: .*)?\n)*─{8,}\Z'}
  panel: {match: '^─{8,}\n(?:(?: .*)?\n)+─{8,}\Z', otherwise: over_field}
  answers: {in: panel, match: '(?:^ [❯ ] \S.*\n)+'}

recognise:
  - {modes: alternate, title: '(?:\A| - )GitHub Copilot\Z'}
  - {modes: alternate, screen: '^  ╰─╯╰─╯  Copilot v\d', box: ''}
  - {modes: alternate, dialog: '^│ Copilot can read files|tell Copilot what to do', options: '❯ '}
  - {modes: alternate, footer: '^ (?:← open sidebar · |[○◎◉●] .* esc esc interrupt)'}

draft:
  in: input
  remove: '\A❯|^┃'
  # In shell mode, a prompt would run as a command.
  unless: {input: '\A!', footer: ' Shell · |exit shell'}

menus:
  numbered:
    in: options
    option: '^│ (?:(?P<selected>❯)| ) ?(?P<key>\d)\. (?P<text>.*(?:\n│  +(?!\d\. )[^\s│].*)*)'
    remove: '│|\(Esc(?: to stop)?\)'
    choices:
      - {match: '^No, and tell', role: no, keys: [Escape], takes_text: true}
      - {match: '^(?:No\b|Cancel|Exit to)', role: no}
      - {match: '^(?:Yes$|Use Manual Approval|Accept plan.*\(Manual Approval)', role: yes}
      - {match: '^(?:Yes|Enable all|Accept plan)\b', role: always}
      - {match: '^Suggest changes', takes_text: true}
  answers:
    in: answers
    option: '^ (?:(?P<selected>❯)| ) (?P<text>\S.*)'
    choices: &own_answer [{match: '^Other \(type', takes_text: true}]
  framed_answers:
    in: options
    option: '^│ (?:(?P<selected>❯)| ) ?\d+\. (?P<text>.*(?:\n│  +(?!\d+\. )[^\s│].*)*)'
    remove: '│'
    choices: *own_answer

rules:
  - name: loading
    state: starting
    when: {footer: '\A [○◎◉●] (?:Loading|Starting|Resuming)'}
    unless: {footer: 'esc esc'}
    lasts: 5
  - name: spinner in the footer
    state: thinking
    when: {footer: '\A [○◎◉●] '}
  # A tool that failed has the same mark, but only its name is bold.
  - name: error
    state: error
    when: {latest: '\A ✗ (?P<error>.*(?P<bold>[^\s┃])) *┃?$', was: error|thinking|coding|tool_use}
    description: '{error}'
  # The spinner may go one frame before the error comes. The complaint of a slash command does not start like this.
  - name: error of the API after the spinner has gone
    state: error
    when: {latest: '\A ✗ (?P<error>(?:[45]\d\d|Authentication failed)\b.*(?P<bold>[^\s┃])) *┃?$', box: '', was: idle}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}
    unless: {over_field: ''}

  # Up to 1.0.78 at least. It comes first, since the model's question may have the words of any other dialog.
  - name: question in a frame
    state: awaiting_confirmation
    when: {options: '', dialog: '\A╭.*\n│ Question +│|^│ [❯ ] ?\d+\. Other \(type your answer'}
    description: '{question}'
    dialog:
      kind: question
      menus: [framed_answers]
      question: [{in: asked, match: '(?:^│ [^\s─].*\n?)+(?=[\s│]*\Z)', remove: '│'}]
      detail: &detail [{in: asked, remove: '^│(?: [│╭╰])?|(?:[│╮╯] )?│$|─{8,}|^╭|[╮╯]$'}]
  - name: folder trust
    state: awaiting_confirmation
    when: {options: &pointer '^│ ❯ ', asked: '^│ Do you trust the files'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [numbered]
      question: &question
        - {in: asked, match: '^│ (?P<text>(?:Do you|Allow) [^?]*\?)(?=[\s│]*\Z)', remove: '│'}
        - {in: asked, match: '\A╭.*\n│ (?P<text>[^│\n]*)'}
      subject: &quoted [{in: quoted, remove: '^│ │|│(?: │)?$'}]
      margin: 6
      breaks_after: '/'
      detail: *detail
  - name: plan
    state: awaiting_confirmation
    when: {options: '1\. Accept plan'}
    description: Approve the plan?
    dialog: {kind: plan, menus: [numbered], question: *question, detail: *detail}
  - name: shell permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^│ Do you want to run this command\?[\s│]*\Z'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: *question
      # Part of a command would mislead, so its top must be on the screen.
      subject: [{in: quoted, remove: '^│ │|│(?: │)?$', when: {asked: '^│ ╭'}}]
      margin: 6
      breaks_after: '/'
      detail: *detail
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^│ Do you want to (?:create|edit|update|delete)\b[^?]*\?[\s│]*\Z'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '^│ Do you want to \w+(?P<text>[^?]*)\?[\s│]*\Z', remove: '│'}]
      breaks_after: '/'
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^│ Do you want to [^?]*\?[\s│]*\Z'}
    description: '{question} {subject}'
    dialog:
      kind: permission
      menus: [numbered]
      question: *question
      subject: *quoted
      margin: 6
      breaks_after: '/'
      detail: *detail
  - name: question
    state: awaiting_confirmation
    when: {panel: '\A.*\n Copilot needs information|ctrl\+d\s+decline'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: [{in: panel, match: '\A.*\n(?: Copilot needs information.*\n)?(?P<text>(?: \S.*\n)+)'}]
      detail: [{in: panel, remove: '─{8,}|^ ❯|^ (?:↑/↓|enter) .*'}]
  - name: menu in mid-turn
    when: {modes: alternate, opened_with: &opened '\A(?:/|\Z)', was: 'thinking|coding|tool_use'}
  - name: menu that the user opened
    state: idle
    when: {modes: alternate, opened_with: *opened}
  # On a busy machine, a menu can open too long after its key to be linked to it.
  - name: frame with its key hints below it
    state: idle
    when: {screen: '^╰─+╯\n ↑/↓ to navigate.*(?:\n.+)?\Z', was: idle}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {options: *pointer}
    description: '{question}'
    dialog: {menus: [numbered], question: *question, detail: *detail}

activities:
  - name: retrying
    state: thinking
    when: {latest: '\A ● Request failed .*\s+Retrying'}
    description: Retrying
  - name: shell command
    state: tool_use
    when: {latest: '\A \$ Shell .*\n   (?P<command>.*?) *┃?$'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {latest: '\A \S{1,3} (?P<bold>Create|Edit) (?P<file>\S+)(?: [+-]\d+)* *┃?$'}
    description: 'Edit: {file}'
  # A plain dot is also an answer's mark.
  - name: tool
    state: tool_use
    when: {latest: '\A (?![●❯✗!▀])\S{1,3} (?P<bold>\w+) (?P<subject>.*?)(?: {3}.*| *┃)?$'}
    description: '{bold}: {subject}'
  - name: reasoning
    state: thinking
    when: {latest: '\A ❯ Thinking…'}
    description: Reasoning

errors:
  - {error_kind: login, match: '\AAuthentication failed'}

facts:
  # It is at the right of the footer, or alone on its second row.
  model:
    - {in: footer, match: '(?:  |(?<=tab|mode|commands|help) |(?<=\n) )(?P<text>(?:[a-z]+-[\w.-]+|(?:Claude|GPT|Gemini|Auto)\b[\w .-]*?))(?: [(·].*)?\Z'}
  session_id:
    - {in: screen, match: '^ .*Resume +copilot\s+--resume=(?P<text>(?:\s*[0-9a-f-]){36})', unless: {modes: alternate}}

driving:
  interrupt: [Escape, Escape]
  echo: '^ ▄{8}.*\n  ❯ .*\n(?:  .*\n)* ▀{8}.*|^ ❯ (?!Thinking…|Thought for).*(?:\n   .*)*'
  not_answer: '\A[\s\S]*^ ●|┃$|^ [~/].*\n(?:─{8}|╻▄).*'

launch:
  program: '(.*/)?copilot|@github/copilot(@.+)?'
  switches: [--fleet, --enable-memory, --disable-client-telemetry, --continue, --allow-all-tools, --allow-all-paths,
    --allow-all-urls, --allow-all, --yolo, --disallow-temp-dir, --banner, --screen-reader, --plain-diff,
    --disable-builtin-mcps, --enable-all-github-mcp-tools, --allow-all-mcp-server-instructions, --autopilot, --plan,
    --experimental, --remote, --remote-export, --assisted-approval, --no-custom-instructions, --no-auto-update,
    --no-ask-user, --no-color, --no-experimental, --no-bash-env, --no-mouse, --no-remote, --no-remote-export,
    --trust-folder, -s, --silent, --share-gist, --no-eager-powershell-resolution]
  lists: [--allow-tool, --deny-tool, --available-tools, --excluded-tools, --secret-env-vars, --allow-url, --deny-url]
  prompt_options: [-i, --interactive, --fleet, --attachment]
  one_shot_options: [-p, --prompt, --acp, -h, --help, -v, --version]
  one_shot_subcommands: [app, login, help, init, config, update, version, workflow, sessions, memories, plugin, mcp,
    skill, instruction, lsp, sandbox, completion]
  conversation_options: [-r, --resume, --continue, --session-id, --connect, -n, --name]
  folder_options: [-C]
  config_variable: COPILOT_HOME
  files:
    folder: .copilot
    named_in: 'session-state/*/inuse.{pid}.lock'
    id: '\Asession-state/(?P<text>[\w-]+)/'
    transcript: 'session-state/{id}/events.jsonl'
    folder_option: --config-dir
  resume:
    arguments: ['--resume={id}']
    if_transcript_has: '"type": ?"user\.message"'
  stored:
    cwd: [{file: workspace.yaml, field: cwd}, {field: data.context.cwd}]
    title: [{file: workspace.yaml, field: name}, {file: workspace.yaml, field: summary}]
  sandbox:
    hosts: ['*.githubcopilot.com', api.github.com]
    url_variables: [COPILOT_PROVIDER_BASE_URL]
    variables: [COPILOT_GITHUB_TOKEN, 'COPILOT_PROVIDER_*', COPILOT_MODEL, COPILOT_OFFLINE]
    values: {COPILOT_AUTO_UPDATE: 'false'}
    config_folder: .copilot
    copied:
      - {path: .copilot/config.json, without: [trustedFolders, trusted_folders]}
      - {path: .copilot/settings.json}
      - {path: .copilot/copilot-instructions.md}
    project_settings: [.mcp.json]
    transcripts: [.copilot/session-state]
  unattended:
    arguments: [--allow-all, --no-ask-user]
    replaces: [--assisted-approval]
    settings: {.copilot/config.json: '{"trustedFolders": ["{checkout}"]}'}
