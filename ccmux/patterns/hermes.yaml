# Hermes Agent, in its usual interface and not that of --tui. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a framed dialog, a spinner row, a hint, a status bar, a rule and the input.
# Below 64 columns there is no spinner row and no rule under the input. The mark before the input tells the state.
# The transcript can hold any text at any column. But Hermes takes everything else away while it prints, and turns
# bracketed paste off meanwhile. So the input is what lies under the last rule above the cursor while that mode is on.
name: hermes
process_names: [hermes]
command_regex: '(?<![^/ ])hermes-agent(?:\[.*\])?(?:[=@]|$| )|/hermes_cli/main\.py|^hermes_cli\.main$'
tested_versions: [0.13.0, 0.19.0]

regions:
  over_cursor: {above: cursor_row}
  # Just after a resize there is no status bar and no rule, and a dialog's hint is right above the input.
  rule: {in: over_cursor, match: '^─{20,}$|^  \S.*Enter.*  \(\d+s\)\Z'}
  under_rule: {below: rule}
  input: {in: under_rule, before: '^─{20,}$', otherwise: under_rule}
  over_rule: {above: rule}
  status: {in: over_rule, match: '^ ⚕ .*\Z'}
  body: {in: over_rule, above: status, otherwise: over_rule}
  latest: {in: body, last: 1}
  turn: {in: body, from: '^─{20,}\n● |\A'}
  # An error comes between two rules, and so does an answer that was not streamed.
  outcome: {in: turn, match: '^ ─  \S.*─\n(?:(?:(?! ─{8}).*)\n)* ─{8,}(?:\n─+)?\Z'}

  options: {in: body, match: '^│ [❯ ] (?:1\.|\[1\]) .*│(?:\n│ [❯ ] +\S.*│)*'}
  # A resize can leave an old copy of the dialog above it.
  asked: {in: body, above: options, from: '^│ ⚠', otherwise: frame}
  frame: {in: body, from: '^╭─'}
  picker: {in: body, match: '^╭─.*╮\n(?:│.*│\n)*│ ❯ .*│\n(?:│.*│\n)*╰─+╯\Z'}

recognise:
  - {modes: bracketed_paste, status: '\A ⚕ \S.* [│·] (?:\d+[smhd]|\d+h \d+m)\b', input: '\S'}
  - {modes: bracketed_paste, screen: '^Welcome to Hermes Agent!', input: &idle '\A(?:[a-z\d][\w-]* )?[❯⚔Ψ✦◉](?: |$)'}
  # Just after a resize there is no status bar, and these rows look like a shell's prompt.
  - {modes: bracketed_paste, screen: '^(?:⚕|  \S.*Enter.*  \(\d+s\)\n[⚠?✎]) ❯.*\Z'}

draft:
  in: input
  # Each skin has its own mark, and a profile's name comes before it. Completions come under a slash command.
  remove: '\A(?:⚕(?: |$))?(?:(?:[a-z\d][\w-]* )?[❯⚔Ψ✦◉])?|(?<=\A.{2,4}/.*)(?:\n +\S.*)+\Z'
  placeholder: '\Amsg=interrupt · '
  cut: true
  unless:
    input: '\A(?!⚕(?: |$)|(?:[a-z\d][\w-]* )?[❯⚔Ψ✦◉](?: |$))'
    modes: '\A(?!.*bracketed_paste)'
    picker: ''

menus:
  numbered:
    in: options
    option: '^│ (?:(?P<selected>❯)| ) \[?(?P<key>\d)[.\]] (?P<text>.*?)(?: — (?P<description>.*?))? *│$'
    choices:
      - {match: '^(?:Deny|Cancel)$', role: no}
      - {match: '^(?:Allow once|Approve Once)$', role: yes}
      - {match: '^(?:Allow for this|Add to permanent|Always Approve)', role: always}
    dismiss: [C-q]
  # A command of many lines pushes the options out of the window. Ctrl-Q refuses it, and ends the turn.
  out_of_sight:
    in: input
    option: '\A(?P<text>⚠)'
    choices: [{match: ⚠, text: Deny, role: no, keys: [C-q]}]
    dismiss: [C-q]
  answers:
    in: options
    option: '^│ (?:(?P<selected>❯)| ) (?P<key>\d)\. (?P<text>.*(?:\n│ {5}\S.*)*)'
    remove: '^│|│$'
    choices: [{match: '^Other \(type (?:your answer|below)\)$', takes_text: true}]
    key_opens_field: true
    dismiss: [C-q]
  # While the input takes an answer, a digit would be typed into it.
  empty_field:
    in: input
    option: '\A(?P<selected>✎)(?: \S+)?? (?P<text>type your answer here.*)'
    choices: [{match: '', text: Type your answer, takes_text: true}]
    dismiss: [C-q]
  filled_field:
    in: input
    option: '\A(?P<selected>✎)(?P<text>.*)'
    choices: [{match: '', text: Type your answer, takes_text: true, typed: true}]
    dismiss: [C-q]
  pointed:
    in: picker
    option: '^│ (?:(?P<selected>❯)| ) (?P<text>\S.*?) *│$'

rules:
  - name: printing in mid-turn
    when: {was: &busy 'thinking|coding|tool_use', modes: '\A(?!.*bracketed_paste)', before_cursor: '\A\Z'}
  # A resize can leave an old input in the transcript. Its rule is the last one until the new input has been drawn.
  - name: input not yet drawn
    when: {modes: bracketed_paste, cursor_row: '\A\Z', under_rule: &transcript '^(?:╭─ |╰─|  ┊ )'}
  - name: input half drawn
    when: {modes: 'bracketed_paste(?! cursor)', under_rule: *transcript}
  # The status bar and the rules come back a moment after a resize.
  - name: not yet redrawn after a resize
    when: {just_resized: ''}
    unless: {status: '', rule: '\A '}

  # A command is shown as it is, and may hold what looks like options. Only the real pointer is bold.
  - name: shell permission
    state: awaiting_confirmation
    when: {modes: &live bracketed_paste, input: &warning '\A⚠(?: |$)', options: '\A│ [❯ ] 1\. Allow once[\s\S]*', body: &pointer '^│ (?P<bold>❯) \[?\d(?![\s\S]*\n│ [❯ ] (?:1\.|\[1\]) )'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: &title [{in: asked, match: '^│ (?P<bold>⚠)\S* +(?P<text>.*?) *│$'}]
      subject:
        - in: asked
          match: '\A│ (?P<bold>⚠).*\n(?P<text>[\s\S]*)'
          remove: '^│ |│$|(?<=…) \((?:choose Show|command trunc)[\s\S]*'
      notice: [{in: frame, match: '\d\. (?:Deny|Show full command) *│\n(?P<text>(?:│(?! [❯ ] \d\. ).*│\n)+)╰', remove: '│'}]
      detail: &detail [{in: frame, match: '\A.*\n(?P<text>[\s\S]*?)(?:^╰─+╯$|\Z)', remove: '^│|│$'}]
  - name: confirmation of a slash command
    state: awaiting_confirmation
    when: {modes: *live, input: *warning, options: '', body: *pointer}
    description: '{question}'
    dialog: {menus: [numbered], question: *title, detail: *detail}
  - name: permission taller than the window
    state: awaiting_confirmation
    when: {modes: *live, input: *warning}
    description: '{question}'
    dialog:
      kind: permission
      menus: [out_of_sight]
      question: *title
      detail: [{in: turn, match: '\A[\s\S]*(?=\n.*\Z)', remove: '^│|│$|\(\s*[\d.\sm]+s\s*\)\Z'}]
  - name: question
    state: awaiting_confirmation
    when: {modes: *live, input: '\A\?(?: |$)'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: &question
        - {in: frame, match: '\A.*\n(?P<text>[\s\S]*?)^│ (?:[❯ ] 1\. |Type your answer in the prompt)', remove: '^│|│$'}
  - name: question that takes text
    state: awaiting_confirmation
    when: {modes: *live, input: '\A✎(?: |$)', options: '^│ ❯ \d\. Other \(type below\)'}
    description: '{question}'
    dialog: {kind: question, menus: [answers], question: *question}
  - name: open question
    state: awaiting_confirmation
    when: {modes: *live, input: '\A✎(?: |$)'}
    description: '{question}'
    dialog: {kind: question, menus: [empty_field, filled_field], question: *question}
  - name: password
    state: awaiting_confirmation
    when: {modes: *live, input: '\A[🔐🔑]'}
    description: '{question}'
    dialog: &other
      menus: [pointed]
      question: [{in: frame, match: '\A╭─ (?P<text>.*?) ─'}]
      detail: *detail
  # Every dialog has a hint with a countdown.
  - name: unknown dialog
    state: awaiting_confirmation
    when: {modes: *live, latest: '\A  [^\s┊].*  \(\d+s\)\Z', body: '^╰─+╯$'}
    description: '{question}'
    dialog: *other
  - name: menu in mid-turn
    when: {modes: *live, picker: '', was: *busy, input: &working '\A⚕(?: |$)'}
  - name: menu that the user opened
    state: idle
    when: {modes: *live, picker: '', input: *idle, opened_with: '\A/'}
    unless: {opened_by_paste: ''}
  - name: menu
    state: awaiting_confirmation
    when: {modes: *live, picker: ''}
    description: '{question}'
    dialog: *other

  - name: working
    state: thinking
    when: {modes: *live, input: *working}
  - name: slash command
    state: thinking
    when: {modes: *live, input: '\A[\u2801-\u28ff] '}
  - name: error
    state: error
    when:
      modes: *live
      input: *idle
      turn: '^❌ (?![\s\S]*^╭─)|^ ─  \S.*─\n\n {5}(?:HTTP \d{3}: |API call failed after |Error: )'
      outcome: '\A.*\n\s*(?:Error: |API call failed after \d+ retries: )?(?P<error>[\s\S]*?)\s*^ ─{8}'
    description: '{error}'
  # What it says about a failed request comes a moment after the prompt.
  - name: end of a turn that is not yet printed
    state: thinking
    lasts: 0.8
    when: {modes: *live, input: *idle, was: *busy, turn: '^─{20,}\Z|^(?:❌ |⚠\S* +API call failed)(?![\s\S]*^(?:╭─|⚡| ─  ))'}
  - name: prompt
    state: idle
    when: {modes: *live, input: *idle}

activities:
  - name: edit
    state: coding
    when: {body: '^  (?:┊ \S+ +preparing (?:write_file|patch)…|[✍🔧]\S* +(?P<file>.*?)  \( *[\d.m]+s\))\Z'}
    description: 'Edit: {file}'
  - name: shell command
    state: tool_use
    when: {body: '^  💻 (?P<command>.*(?:\n(?!  [┊💻]).+)*?)\s*\(\s*[\d.m\n]+s\n?\)\Z'}
    description: 'Shell: {command}'
  - name: approved command
    state: tool_use
    when: {body: '^⚠ Approval: (?P<command>.*(?:\n(?!  ).+){0,3}?)\s?→\s+(?:a\n?l\n?l|added)[\w \n]{4,20}\Z'}
    description: 'Shell: {command}'
  - name: tool
    state: tool_use
    when: {body: '^  (?:┊ \S+ +preparing (?P<tool>\S+)…|[^\s┊]+ +(?P<tool>.*(?:\n[^\s╭┌].*){0,3}?)\s*\(\s*[\d.m]+s\))\Z'}
    description: '{tool}'
  - name: reasoning
    state: thinking
    when: {turn: '^┌─ Reasoning (?![\s\S]*^└─)'}
    description: Reasoning

errors:
  - {error_kind: login, match: '\AHTTP 401\b|(?i)\A(?:HTTP \d+: )?(?:invalid|incorrect) (?:x-)?api.key'}
  - {error_kind: usage_limit, match: '\AHTTP (?:402|429)\b(?:.*?(?:try again|resets) (?:in|at) (?P<resets>[^.,]+(?:\.\d+s)?))?'}
  - {error_kind: network, match: '\A(?:Connection error|Request timed out)'}

facts:
  model: [{in: status, match: '\A ⚕ (?P<text>[^│·]*?) [│·] '}]
  context_tokens: [{in: status, match: ' │ (?P<text>[\d.]+[KM]?)/[\d.]+[KM]? │ '}]
  context_window: [{in: status, match: ' │ [\d.]+[KM]?/(?P<text>[\d.]+[KM]?) │ '}]

driving:
  # A second Ctrl-C within two seconds would end Hermes. So would Ctrl-Q in an empty input, if the turn has just ended.
  interrupt: [Space, C-q, BSpace]
  echo: '^● .*(?:\n(?!─{20}).*)*\n(?:.*\n)??─{20,}'
  not_answer: '\A[\s\S]*^(?:╭─ | ─  )\S.*|^(?:╰| ?)─{8}[\s\S]*|^ ⚕ .*'

launch:
  program: '(.*/)?hermes|.*/hermes_cli/main\.py|hermes_cli\.main'
  switches: [--no-restore-cwd, -w, --worktree, --accept-hooks, --yolo, --pass-session-id, --ignore-user-config,
    --ignore-rules, --safe-mode, --tui, --cli, --dev, -v, --verbose, -Q, --quiet, --checkpoints]
  # It takes no prompt as an argument, and some of its options are valid only after the subcommand `chat`.
  positionals: files
  prompt_options: [--image]
  one_shot_options: [-z, --oneshot, -q, --query, -h, --help, -V, --version]
  one_shot_subcommands: [acp, auth, backup, bundles, checkpoints, claw, completion, computer-use, config, console, cron,
    curator, dashboard, debug, desktop, doctor, dump, fallback, gateway, gui, help, hooks, import, insights, journey,
    kanban, learning, login, logout, logs, lsp, mcp, memory, memory-graph, migrate, moa, model, pairing, pets, plugins,
    portal, postinstall, profile, project, prompt-size, proxy, secrets, security, send, serve, sessions, setup, skills,
    slack, status, tools, uninstall, update, version, webhook, whatsapp, whatsapp-cloud]
  conversation_options: [-r, --resume, -c, --continue]
  folder_options: [-w, --worktree]
  config_variable: HERMES_HOME
  resume: {arguments: [--resume, '{id}']}
  stored:
    folder: .hermes
    each: state.db
    # A session that /new or a compaction has begun names no folder. It begins as the session before it ends.
    query: >-
      with recursive placed(id, folder, ended_at) as (
        select id, cwd, ended_at from sessions where cwd is not null and source in ('cli', 'tui')
        union select later.id, folder, later.ended_at from placed join sessions later
        on later.started_at between placed.ended_at and placed.ended_at + 1 and later.cwd is null and later.source = 'cli'
      ) select id, folder,
      coalesce(title, (select content from messages where session_id = sessions.id and role = 'user' order by id)),
      (select max(timestamp) from messages where session_id = sessions.id)
      from placed join sessions using (id) where message_count > 0 and end_reason is not 'compression'
  sandbox:
    hosts: [inference-api.nousresearch.com, portal.nousresearch.com, openrouter.ai, api.anthropic.com, api.openai.com]
    variables: [OPENROUTER_API_KEY, ANTHROPIC_API_KEY, OPENAI_API_KEY]
    config_folder: .hermes
    copied:
      - {path: .hermes/config.yaml, without: [mcp_servers, plugins, hooks], url_keys: [model.base_url]}
      - {path: .hermes/.env}
      - {path: .hermes/SOUL.md}
      - {path: .hermes/auth.json, login: true}
    transcripts: [.hermes/state.db, .hermes/state.db-wal]
  unattended: {arguments: [--yolo]}
