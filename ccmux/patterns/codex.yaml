# Codex. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a status row, a composer and a footer. A dialog or a menu takes the place
# of the last three. Codex starts its own rows at column 0 and indents all other text, so a quotation matches nothing.
name: codex
process_names: [codex, codex.js]
command_regex: '@openai/codex|(?:^|/)codex-(?:x86_64|aarch64)-'
tested_versions: [0.105.0, 0.155.0, 0.177.3]

regions:
  # An earlier prompt starts with the same arrow, but dim. Rules frame the composer where the colours are unknown.
  composer: {match: '(?:^─{8,}\n)?^[›»!](?: .*)?(?:\n(?:  .*|─{8,})?)*\Z'}
  arrow: {in: composer, from: '^[›»!]'}
  above_rule: {in: arrow, before: '^─{8}'}
  above_gap: {in: arrow, before: '(?<=\n\n)  .*(?:\n.+)*\Z', otherwise: arrow}
  input: {in: above_rule, otherwise: above_gap}
  footer: {in: composer, below: input}
  transcript: {above: composer}
  before_queue: {in: transcript, before: '(?:^• (?:Messages to be|Queued follow-up).*\n(?:  .*\n)*?  ↳.*(?:\n  .*)*\n*)+(?:^[ ›].*\n*)*\Z', otherwise: transcript}
  # A list of commands may open under it.
  status: {in: before_queue, match: '^[^\s›■].* \((?:\d+[hm] )*\d+(?:s|…).*(?:\n(?:  .*|› [/@$].*)?)*\Z'}
  above_status: {in: before_queue, above: status, otherwise: before_queue}
  latest: {in: above_status, from: '^\S|^    [▸▾] |\A'}

  pointed: {match: '^› \d+\. .*(?:\n(?:[ ↑↓].*|[↑↓])?)*\Z'}
  options: {from: '^[› ] 1\. ', otherwise: pointed}
  asked: {above: options}
  request: {in: asked, from: '^  (?:Would you like to|Do you want to|Allow) (?:.*\n  ){0,2}?.*\?$', otherwise: asked}
  form: {from: '^  (?:Question|Field) \d+/\d+'}
  answers: {in: form, from: '(?:^  [› ] \d+\. .*\n(?: {5}.*\n)*)+'}
  last_rows: {last: 3}

recognise:
  - {modes: bracketed_paste, composer: '\A(?:─+\n)?(?P<strong>›)', footer: '\? for shortcuts|← for agents|\d+% (?:context )?left'}
  - {modes: bracketed_paste, input: '\A› (?P<faint>Ask Codex to do anything)'}
  - {modes: bracketed_paste, pointed: '', screen: '^  (?:Trust this folder\? Codex|\d\. No, and tell Codex)'}

draft:
  in: input
  remove: '\A[›»]|(?<=\A!) '
  placeholder: '\AAsk Codex to do anything\Z'
  unless: {modes: &no_cursor '\A(?!.*cursor)', form: '(?i)enter to submit.*(?:\n.*){0,2}\Z'}

menus:
  numbered:
    in: options
    option: '^(?:(?P<selected>›)| ) (?P<key>\d)\. (?P<text>\S.*?(?:\n {5}\S.*?)*)(?:  .*)?$'
    remove: '\((?:[a-z]|esc|enter)\)\Z'
    # Any yes that is not known to be narrow may grant more than was asked.
    choices: &meanings
      - {match: '^(?:No|Cancel|Deny|Decline|Quit|Back to)\b', role: no}
      - {match: '^Yes, clear context'}
      - {match: '^(?:Allow|Trust and continue|Yes(?:, (?:proceed|continue|just this once|implement this plan|provide the requested info|grant these permissions(?: for this turn)?))?)$', role: yes}
      - {match: '^(?:Yes|Allow|Always)\b', role: always}
  # At start-up, a number may only move the pointer.
  pointed:
    in: options
    option: '^(?:(?P<selected>›)| ) \d+\. (?P<text>\S.*?(?:\n {5}\S.*?)*)(?:  .*)?$'
    choices: *meanings
  # An answer that starts with "Yes" approves nothing.
  answers:
    in: answers
    option: &answer '^  (?:(?P<selected>›)| ) (?P<key>\d)\. (?P<text>\S.*?(?:\n {7}\S.*?)*)(?P<description>  .*(?:\n {8,}\S.*)*)?$'
  fields: {in: answers, option: *answer, choices: *meanings}

rules:
  - name: question
    state: awaiting_confirmation
    when: {form: '\A  Question', last_rows: &submits '(?i)enter to submit|esc to (?:interrupt|cancel)'}
    unless: {composer: &live '\A(?:─+\n)?(?P<strong>[›»!])'}
    description: '{question}'
    dialog:
      kind: question
      menus: [answers]
      question: &form_question [{in: form, match: '\A.*\n+(?P<text>(?:(?!  [› ] \d+\. |  ›).+\n)+)'}]
      detail: &form_detail [{in: answers, match: '\A(?:.+\n?)+'}]
  - name: request from an MCP server
    state: awaiting_confirmation
    when: {form: '', last_rows: *submits}
    unless: {composer: *live}
    description: '{question}'
    dialog: {kind: permission, menus: [fields], question: *form_question, detail: *form_detail}
  - name: shell permission
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor, request: '\A  Would you like to run\s'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered]
      question: &question [{in: request, match: '\A  (?:Would|Do|Allow) [^?]*\?'}]
      subject: [{in: request, match: '^  \$ (?P<text>[\s\S]*)'}]
      margin: 2
      breaks_after: '-'
      detail: &detail [{in: request}]
      whole: [{request: ''}]
  - name: edit permission
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor, request: '\A  Would you like to make\s'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [numbered]
      question: *question
      subject:
        - {in: request, match: '^  Destination:\s+(?P<text>\S.*(?:\n  \S.*)*)', remove: 'Destination:'}
        - {in: request, match: '^  (?P<text>\S.*) \(\+\d+ -\d+\)$'}
      detail: [{in: asked, match: '^• (?:Edited|Added|Deleted) .*(?:\n(?: .*)?)*\Z'}, {in: request}]
  - name: folder trust
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor, options: '\A. 1\. (?:Trust\b|Yes, continue$|Yes, allow Codex to work)'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [pointed]
      question: [{in: asked, match: '(?:Trust this|Do you trust)[^?]*\?'}]
      subject: [{in: asked, match: '^(?:  Folder access\n  |> You are in )(?P<text>\S.*(?:\n  \S.*)*)'}]
      detail: [{in: asked}]
  - name: plan
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor, options: '\A. 1\. Yes, implement'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [numbered]
      question: [{in: asked, match: '^  (?P<text>\S.*\?)$'}]
      detail: [{in: asked, match: '^• Proposed Plan\n(?P<text>(?:(?! *Worked for |  Implement this).*\n)+)'}]
  - name: other permission
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor, options: '^. \d\. (?:Yes, (?:proceed|just this once|grant|provide)|No, (?:and tell Codex|continue without))'}
    description: '{question}'
    dialog:
      kind: permission
      menus: [numbered]
      question: *question
      subject: [{in: request, match: '\A[^?"]*"(?P<text>[^"]+)"'}, {in: asked, match: '^  \$ (?P<text>[\s\S]*)'}]
      detail: *detail

  - name: menu that a script opened
    state: awaiting_confirmation
    when: {opened_by_paste: '\A/', pointed: '', modes: *no_cursor}
    description: '{question}'
    dialog: &unknown
      menus: [pointed]
      question: [{in: asked, match: '^  (?P<text>\S.*\?)$'}, {in: asked, match: '\A *(?P<text>.+)'}]
      detail: [{in: asked}]
  - name: menu with a busy title
    state: thinking
    when: {opened_with: &opened '\A(?:/|\Z)', title: &busy_title '^[\u2801-\u28ff] '}
  - name: menu in mid-turn
    when: {opened_with: *opened, was: &busy 'thinking|coding|tool_use'}
    unless: {title: Action Required}
  - name: menu that the user opened
    state: idle
    when: {opened_with: *opened, was: 'idle|error', modes: bracketed_paste}
    unless: {title: Action Required}
  - name: known menu
    state: idle
    when: {pointed: '', modes: *no_cursor, asked: '^  (?:Select (?:Model|Reasoning)|Update Model Permissions|Resume a previous)'}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {pointed: '', modes: *no_cursor}
    description: '{question}'
    dialog: *unknown

  - name: busy title
    state: thinking
    when: {title: *busy_title, composer: '', modes: cursor}
  # It is drawn before Codex knows whether it must ask about the folder, and a prompt's Enter would answer that.
  - name: composer before the session
    state: starting
    when: {composer: *live, footer: '\A(?:─+\n)?  \? for shortcuts\Z', transcript: '\A  >_ OpenAI Codex', title: '\A\Z'}
    unless: {was: 'idle|error|thinking|coding|tool_use'}
    lasts: 10
  - name: status row
    state: thinking
    when: {composer: *live, status: '\A.*(?P<faint>\()\d'}
  - name: interrupt hint
    state: thinking
    when: {composer: *live, footer: '(?:^  |· )(?:esc to int|tab to queue)'}
  - name: status row cut short
    state: thinking
    when: {composer: *live, was: *busy, before_queue: '^(?P<bold>[•◦]) (?!Ran |Edited |Added ).*…\Z'}
    weak: true
  - name: scrolled up
    when: {composer: *live, was: *busy, transcript: &scrolled '↓ Back to bottom.*\Z', title: '\A\Z'}
  - name: error
    state: error
    when:
      composer: *live
      was: error|thinking|coding|tool_use
      transcript: '^■ (?!Conversation interrupted|Model interrupted)(?=.*(?:\n.+)*(?:\n(?: .*|› [/@$].*)?)*\Z)(?:\{[\s\S]*?"message":\s*")?(?P<error>(?:[^"\n]|\n(?!\n| {8}| *⚠))+)'
    description: '{error}'
  # Around 0.105, nothing but the growing text shows that an answer is streaming.
  - name: unfinished answer
    state: thinking
    when: {composer: *live, was: *busy, footer: ' · \d+% left', title: '\A\Z', latest: '\A[• ]'}
    weak: true
    lasts: 2
  - name: prompt
    state: idle
    when: {composer: *live}

activities:
  - name: retrying with a count
    state: thinking
    when: {status: '\A(?:. )?Reconnecting\W+(?P<attempt>\d+/\d+)'}
    description: 'Retrying (attempt {attempt})'
  - name: retrying
    state: thinking
    when: {status: '\A(?:. )?Reconnecting'}
    description: Retrying
  - name: scrolled up
    state: thinking
    when: {transcript: *scrolled}
    weak: true
  - name: waiting for a terminal
    state: tool_use
    when: {status: '\A(?:. )?Waiting for (?:background terminal|agents?)'}
    description: Waiting for a background task
  - name: shell command
    state: tool_use
    when: {latest: '\A(?:[•◦] (?P<bold>Running)| {4}(?P<faint>[▸▾]) (?:.* · )?Running) (?P<command>.*)'}
    unless: {above_status: '^✗ You .*(?:\n(?:  \S.*)?)*\n(?:[•◦]|    ▸) Running .*(?:\n  .*)*\Z'}
    description: 'Shell: {command}'
  - name: approved command
    state: tool_use
    when: {latest: '\A✔ You approved codex to run (?P<command>.*?)(?: this time)?$', status: 'background terminal|^  └'}
    description: 'Shell: {command}'
  - name: tool
    state: tool_use
    when: {latest: '\A(?:[•◦] (?=(?P<bold>.))| {4}(?P<faint>[▸▾]) (?:.* · )?)(?P<action>(?:Exploring|Reading|Listing|Calling|Searching|Waiting for)\b.*)'}
    description: '{action}'
  - name: edit
    state: coding
    when: {latest: '\A• (?:Edited|Added|Deleted) (?P<file>.*(?:\n  \S.*)*?)\s\(\+\d+\s-\d+\)'}
    unless: {footer: &streaming 'esc to int'}
    description: 'Edit: {file}'
  - name: edit taller than the window
    state: coding
    when: {latest: '\A(?: {4,}.*\n)*? {4,}\d+ [+-].*(?:\n {4,}.*)*\Z', said: '\A(?P<edit>Edit: .*)?'}
    unless: {footer: *streaming}
    description: '{edit}'
  - name: compacting
    state: thinking
    when: {status: '\A(?:. )?Compacting'}
    description: Compacting
  - name: headline
    state: thinking
    when: {status: '\A(?:[•◦] )?+(?!Working )'}
    description: Reasoning

errors:
  - error_kind: usage_limit
    match: '\A(?:You.ve hit your usage limit|Quota exceeded|Your workspace is out of credits|You hit your spend cap)(?:.*?[Tt]ry again (?:at|in) (?P<resets>[^.]+)\.)?'
  - error_kind: login
    match: '\A(?:unexpected status 401|exceeded retry limit, last status: 401|Your access token could not be refreshed|Missing environment variable)'
  - error_kind: network
    match: '\A(?:stream disconnected before completion: (?:error sending request|Transport error|stream closed|idle timeout|failed to lookup)|Connection failed|error sending request|request timed out|Error while reading the server response)'

facts:
  # A new thread has no file until its first prompt.
  cleared: [{transcript: '\A\s*>_ OpenAI Codex.*(?:\n(?: .*)?)*\Z', modes: cursor}]
  model:
    - in: footer
      match: '^  (?P<text>[\w./:-]+) (?:default|none|minimal|low|medium|high|xhigh|max|ultra)(?: fast)?(?: ·|  |$)'
      when: {modes: cursor}
    - {in: transcript, match: '^│ model: +(?P<text>(?!loading)[\w./:-]+) ', when: {modes: cursor}}
  # The hint is printed as Codex exits, so the terminal wraps it.
  session_id:
    - in: screen
      match: '^To (?:continue this session|reconnect),\s+run:?\s+codex\s+resume\s+(?:.*\n){0,2}?.*?(?P<text>(?:[0-9a-f]\n?){8}(?:-\n?(?:[0-9a-f]\n?){4}){3}-(?:\n?[0-9a-f]){12})'
      unless: {composer: ''}

driving:
  echo: '^[›!] .*(?:\n  .*)*'
  not_answer: '\A[\s\S]*^•|^ *(?:└ Tip: |Worked for ).*|^─{8}.*'

launch:
  program: '(.*/)?codex(\.js)?|@openai/codex(@.+)?'
  switches: [--strict-config, --cloud, --oss, --approve-for-me, --dangerously-bypass-approvals-and-sandbox, --yolo,
    --dangerously-bypass-hook-trust, --worktree, --search, --no-alt-screen, --no-daemon, --full-auto, --last, --all,
    --include-non-interactive, --not-so-yolo]
  lists: [-i, --image]
  prompt_options: [-i, --image]
  one_shot_options: [-h, --help, -V, --version]
  one_shot_subcommands: [agents, exec, e, review, login, logout, mcp, mcp-server, plugin, app-server, remote-control,
    completion, update, doctor, sandbox, debug, queue, archive, delete, unarchive, migrate-rollouts, migrate-nfs-db,
    exec-server, features, help, apply, cloud]
  conversation_options: [--last, --all, --include-non-interactive, --worktree]
  conversation_subcommands: [resume, fork]
  latest_options: [--last]
  folder_options: [-C, --cd]
  config_variable: CODEX_HOME
  data_variables: [CODEX_SQLITE_HOME]
  nesting_variables: [CODEX_THREAD_ID]
  resume:
    arguments: [resume, '{id}']
    if_transcript_has: '"(?:type|role)": ?"(?:user|assistant)"'
  stored:
    folder: .codex
    each: 'sessions/*/*/*/rollout-*.jsonl*'
    id: [{field: payload.id, where: {type: session_meta}}]
    cwd: [{field: payload.cwd, where: {type: turn_context}, last: true}, {field: payload.cwd}]
    title: [{index: session_index.jsonl, field: thread_name}]
    left_out: [{field: payload.source.subagent}]
    shared_server: ' app-server .*--managed-daemon'
  sandbox:
    hosts: [api.openai.com, chatgpt.com, auth.openai.com]
    url_variables: [OPENAI_BASE_URL]
    variables: ['OPENAI_*', CODEX_API_KEY]
    config_folder: .codex
    copied:
      - path: .codex/config.toml
        without: [projects, mcp_servers, sqlite_home, log_dir]
        url_keys: ['model_providers.{model_provider}.base_url', openai_base_url]
        variable_keys: ['model_providers.{model_provider}.env_key', 'model_providers.{model_provider}.env_http_headers.*']
      - {path: .codex/AGENTS.md}
      - {path: .codex/auth.json, login: true}
    shown: [.codex/prompts, .codex/rules, .agents/skills]
    project_settings: [.codex]
    transcripts: [.codex/sessions]
  unattended:
    arguments: [--dangerously-bypass-approvals-and-sandbox]
    replaces: [--yolo, -a, --ask-for-approval, -s, --sandbox, --full-auto, --approve-for-me]
    settings:
      .codex/config.toml: >-
        {"check_for_update_on_startup": false, "notice": {"hide_full_access_warning": true},
        "projects": {"{checkout}": {"trust_level": "trusted"}, "{folder}": {"trust_level": "trusted"}}}
