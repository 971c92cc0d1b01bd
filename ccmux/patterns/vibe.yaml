# Mistral Vibe. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript with a scrollbar, a spinner row, an input box between two rules, and a
# footer of one row. A dialog or a menu is a frame in place of the box. Rules, frames and the marks of tools start at
# column 0, and an answer is indented by two columns, so a quotation matches nothing. It also reports by OSC 7501.
name: vibe
process_names: [vibe, vibe-rs]
command_regex: '/vibe/_bin/vibe-rs|^mistral-vibe(?:$|[@=])'
tested_versions: [2.26.0, 3.0.2]

regions:
  footer: {last: 1}
  over_footer: {above: footer}
  # The rule under a prompt in the transcript has no input row after it.
  box: {in: over_footer, match: '^─{8}.*\n[>/!&](?: .*)?\n(?:(?:  .*)?\n)*─{8,}\Z'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  above_box: {above: box}
  # Completions and the current to-do come under it.
  spinner: {in: above_box, match: '^(?:[\u2801-\u28ff][ \u2801-\u28ff]| [\u2801-\u28ff]) \S.*….*(?:\n(?:[┌│└].*|\S \d+/\d+ .*)?)*\Z'}
  over_todo: {in: above_box, before: '^\S \d+/\d+ .*\Z', otherwise: above_box}
  transcript: {in: above_box, above: spinner, otherwise: over_todo}
  turn: {in: transcript, from: '^> .*\n(?:  .*\n)*─{8}|\A'}
  latest: {in: turn, from: '^[⏵⏷□■✓✕✗>] |\A'}

  frame: {in: over_footer, match: '^┌.*\n(?:│.*\n)+└─+┘?\Z'}
  options: {in: frame, from: '^│ [ ›]? ?1\. '}
  asked: {in: frame, above: options, otherwise: frame}
  # A low window cuts its options off.
  trust: {match: '^ *│ .*(?:(?:1\.|›) Trust (?:folder|full repo)|Trust this folder\?)[\s\S]*^▁{8,}\Z'}

recognise:
  - {modes: alternate, screen: '^ {1,2}[\u2800-\u28ff ]{8,} Mistral Vibe v\d', box: ''}
  - {modes: alternate, footer: '\[PID \d+\] +[\d.]+[kM]?/[\d.]+[kM]? tokens \(\d+%\)\Z'}
  - {modes: alternate, title: '\AVibe\Z', screen: '^[~/].* \[PID \d+\]|Welcome to Mistral Vibe|^▁{8,}\Z'}
  - {screen: 'Malicious configs can modify AI', trust: '←→ navigate  Enter select'}

draft:
  in: input
  remove: '\A>'
  # In shell mode, a prompt would run as a command, and after & it would go to the cloud.
  unless: {input: '\A[!&]'}

menus:
  numbered:
    in: options
    option: '^│ [ ›]? ?(?P<key>\d)\. (?:\[.\] )?(?P<text>.*?)(?: - (?P<description>.*?))? *│?$'
    selected_style: bold
    choices:
      - {match: '^Deny$', role: no}
      - {match: '^Allow once$', role: yes}
      - {match: '^(?:Allow for|Always allow)', role: always}
      - {match: '^Type your answer', takes_text: true}
  side_by_side:
    in: trust
    option: '(?<= )(?P<key>\d)\. (?P<text>Trust folder|Trust full repo|Don.t trust)'
    choices: &trusts [{match: '^Trust folder', role: yes}, {match: '^Trust', role: always}, {match: '^Don', role: no}]
  # Before 3.0 they have no numbers.
  pointed:
    in: trust
    option: '(?:(?P<selected>›)| ) (?P<text>Trust folder|Trust full repo|Don.t trust)(?=  | ?│)'
    choices: *trusts
    previous: Left
    next: Right

rules:
  - name: starting
    state: starting
    when: {spinner: '\A.. Initializing…'}
    overrules: true
  - name: spinner over the box
    state: thinking
    when: {spinner: ''}
  # Before 3.0, the spinner is gone for a moment between a tool and the model's next reply.
  - name: busy title over the box
    state: thinking
    when: {title: '\A>> ', box: '', was: 'thinking|coding|tool_use|awaiting_confirmation'}
  - name: error
    state: error
    when: {latest: '^  [⎢⎣] (?P<coloured>Error): (?P<error>.*?) *[▁-█]?(?:\n  [⎢⎣].*)*(?:\n *[▁-█]?)*\Z'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {box: ''}

  - name: folder trust
    state: awaiting_confirmation
    when: {trust: ''}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [side_by_side, pointed]
      question: [{in: screen, match: '^ *│ +(?P<text>Trust [^│\n]*\?)'}]
      subject: [{in: screen, match: '^ *│ +(?P<text>/[^│\n]*?) *│\n *│ +│\n *│ +(?:1\.|›|Trust) '}]
      detail: [{in: screen, remove: '^ *[│╭╰]|[│╮╯]$|[─▔▁]{8,}'}]
  - name: shell permission
    state: awaiting_confirmation
    when: {options: &allow '1\. Allow once', asked: '\A.*\n│ Permission for the \S*bash tool'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: &question [{in: asked, match: '\A.*\n(?P<text>│ Permission [\s\S]*?(?:tool|\)) *│?$|.*)', remove: '│'}]
      # Part of a command would mislead, so it must have no scrollbar.
      subject:
        - in: asked
          match: '\A.*\n│ Permission (?:[^\n]*\n)*?[^\n]*(?:tool|\)) *│?\n(?P<text>[\s\S]*)'
          remove: &border '^│ ?|│$'
          unless: {asked: '[▁-█] │$'}
      detail: &detail [{in: asked, remove: '^│ ?|(?:[▁-█] )?│$|^[┌└].*'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *allow, asked: '\A.*\n│ Permission for the \S*(?:write_file|search_replace|edit) tool'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '^│ File: (?P<text>.*(?:\n│ \S.*)*)', remove: *border}]
      detail: *detail
  - name: tool permission
    state: awaiting_confirmation
    when: {options: *allow}
    description: '{question}'
    dialog: {kind: permission, menus: [numbered], question: *question, detail: *detail}
  - name: question
    state: awaiting_confirmation
    when: {options: '', over_footer: '^.. User input required…'}
    description: '{question}'
    dialog:
      kind: question
      menus: [numbered]
      question: [{in: asked, match: '(?:^│ \S.*\n?)+(?=(?:│ *│?\n?)*\Z)', remove: '│'}]
      detail: *detail
  - name: menu in mid-turn
    when: {modes: alternate, opened_with: &opened '\A(?:/|\Z)', was: 'thinking|coding|tool_use'}
  - name: menu that the user opened
    state: idle
    when: {modes: alternate, opened_with: *opened}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {options: ''}
    description: '{question}'
    dialog: {menus: [numbered], question: *question, detail: *detail}

activities:
  - name: retrying
    state: thinking
    when: {spinner: '\A.. Retrying…'}
    description: Retrying
  - name: reasoning
    state: thinking
    when: {latest: '\A[□■] Thinking'}
    description: Reasoning
  - name: shell command
    state: tool_use
    when: {latest: '\A[□■] Running (?P<command>.*?) *[▁-█]?$'}
    description: 'Shell: {command}'
  - name: edit
    state: coding
    when: {latest: '\A(?:[□■] (?:Creating|Editing|Writing)|⏵ (?:Created|Edited|(?:.*, )?(?i:wrote|edited)(?=[^,]*$))) (?P<file>.*?) *[▁-█]?$(?:\n *[▁-█]?)*\Z'}
    description: 'Edit: {file}'
  - name: tool
    state: tool_use
    when: {latest: '\A[□■] (?P<tool>.*?) *[▁-█]?$'}
    description: '{tool}'
  # Before 3.0, only the spinner names a tool that is running. Its playful phrases may start with the same verbs.
  - name: edit named by the spinner
    state: coding
    when: {spinner: '\A.. (?:Writing|Editing) files?…'}
    description: Edit
  - name: tool named by the spinner
    state: tool_use
    when: {spinner: '\A.. (?P<tool>Running (?:command|subagent)|Reading file|Searching (?:files|the web)|Fetching URL)…'}
    description: '{tool}'
  # Calls in a row share one row, which does not say whether the last of them has ended.
  - name: several tools
    state: tool_use
    when: {latest: '\A⏵ (?P<tools>(?:.*, )?(?!Thought)\w+(?: \w+)? \d+ [a-z]+) *[▁-█]?(?:\n *[▁-█]?)*\Z'}
    description: '{tools}'

errors:
  - {error_kind: login, match: '\AInvalid API key'}

facts:
  model:
    - {in: screen, match: '^ [\u2800-\u28ff ]{8,} Mistral Vibe v.*\n [\u2800-\u28ff ]{8,} (?P<text>[^\s[]+)\['}
    - {in: screen, match: '^Mistral Vibe v\S+ · (?P<text>[^\s[]+)\['}
  context_tokens: [{in: footer, match: ' (?P<text>[\d.]+[kM]?)/[\d.]+[kM]? tokens \(\d+%\)\Z'}]
  context_window: [{in: footer, match: '/(?P<text>[\d.]+[kM]?) tokens \(\d+%\)\Z'}]

driving:
  dialog_delay: 0.7
  # A key that comes while it is still starting is lost.
  trust_delay: 3
  echo: '^> .*(?:\n  .*)*\n─{8}.*'
  not_answer: '\A[\s\S]*^[⏵✓].*|[▁-█]$|^─{8}.*'

launch:
  switches: [-c, --continue, --auto-approve, --yolo, --smart-approve, --trust]
  one_shot_options: [-p, --prompt, --prompt-file, --setup, --check-upgrade, -h, --help, -v, --version]
  one_shot_subcommands: [mcp, help, update]
  conversation_options: [-c, --continue, --resume]
  folder_options: [--workdir, --worktree]
  config_variable: VIBE_HOME
  files:
    folder: .vibe
    named_in: 'logs/session/active/*.lock.json'
    id: '"process_id": ?(?P<pid>\d+), ?"session_id": ?"(?P<text>[\w-]+)"'
    transcript: 'logs/session/unified/{id}/CURRENT'
    moved:
      - part: logs/session
        variable: VIBE_SESSION_LOGGING__SAVE_DIR
        setting: '^\s*(?:session_logging\.)?save_dir\s*=\s*["''](?P<text>[^"''\n]+)'
        settings_files: ['{cwd}/.vibe/config.toml', config.toml]
  resume:
    arguments: [--resume, '{id}']
    if_transcript_has: '"session_id"'
  stored:
    cwd: [{file: meta.json, field: environment.working_directory}]
    title: [{file: meta.json, field: title}]
    left_out: [{file: meta.json, field: session_id, regex: '^child-'}]
  sandbox:
    hosts: [api.mistral.ai, codestral.mistral.ai]
    variables: [MISTRAL_API_KEY]
    config_folder: .vibe
    copied:
      - path: .vibe/config.toml
        without: [session_logging, mcp_servers]
        url_keys: ['providers.*.api_base']
        variable_keys: ['providers.*.api_key_env_var']
      - {path: .vibe/.env}
      - {path: .vibe/AGENTS.md}
    shown: [.vibe/agents, .vibe/prompts, .vibe/skills]
    project_settings: [.vibe]
    transcripts: [.vibe/logs/session]
  unattended:
    arguments: [--auto-approve, --trust]
    replaces: [--yolo, --smart-approve]
