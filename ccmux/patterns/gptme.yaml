# gptme, in its usual interface and not that of gptme-tui. docs/agent-rules.md describes the format.
#
# gptme prints line by line, and an answer can hold any text at any column, in any style. But its line editor turns
# bracketed paste on only while it waits for the user. Then the last rows are either a prompt, which starts with the
# user's name in bold, or a question on a coloured background.
name: gptme
process_names: [gptme]
command_regex: '(?<![^/ ])gptme(?:\[.*\]|[=@])|/gptme/(?:__main__|cli/main)\.py'
tested_versions: [0.32.1, 0.35.1]

regions:
  # The later rows of a draft are indented as far as its first.
  input: {match: '^\w[^:\n]{0,39}:(?: .*)?(?:\n(?: {3}.*)?)*\Z'}
  above_input: {above: input}
  last_message: {in: above_input, from: &speaker '^(?:\^C)?(?:User|Assistant|System):(?: |$)|\A'}
  message: {from: *speaker}
  reply: {from: '^Assistant:$|\A'}
  question: {match: '^ \S.*(?:\n.*){0,2}?\[\s*[Yy]\s*/\s*[Nn][^\]]*\](?:\s.*)?\Z'}
  asked: {in: reply, above: question}
  picker: {after: '\ANew conversation or load previous\?'}
  trust: {match: '^╭─ ⚠ Project wants[\s\S]*^Trust and run these\s+commands\?[^:]*:.*\Z'}

recognise:
  - {title: '\Agptme - (?:\S+ (?:waiting for|generating)|\d{4}-)'}
  - {modes: alternate, picker: '\A[* ] New conversation$'}
  - {modes: bracketed_paste, above_input: '^(?:· |\[[\d:]+\] +| +)Using logdir[\s\S]*Using workspace'}
  - {modes: cursor, trust: 'gptme\.toml'}

draft:
  in: input
  remove: '\A[^:]*:'
  cut: true
  unless: {modes: '\A(?!.*bracketed_paste)', input: &no_prompt '\A(?P<highlighted>\w)', question: &alert '\A(?P<highlighted> )'}

menus:
  # The letters for copying, editing and help refuse the call as a side effect, so they are left out.
  letters:
    in: question
    option: '(?<=[\[/]\s*)(?P<text>[YyNna])(?=\s*[/\]])'
    choices:
      - {match: '^[Yy]', text: 'Yes', role: yes, keys: [y, Enter]}
      - {match: '^[Nn]', text: 'No', role: no, keys: [n, Enter]}
      - {match: '^a', text: 'Yes, and stop asking', role: always, keys: [a, Enter]}
    dismiss: [n, Enter]
  trust:
    in: trust
    option: '(?P<text>(?<=\?\s+\()yes|No(?=,\s+stored\s+per\s+workspace\):.*\Z))'
    choices:
      - {match: yes, text: 'Yes', role: yes, keys: [y, Enter]}
      - {match: 'No', text: 'No', role: no, keys: [n, Enter]}
    dismiss: [n, Enter]
  conversations:
    in: picker
    option: '^(?:(?P<selected>\*)| ) (?P<text>\S.*?)(?: {2,}(?P<description>\S.*))?$'
    choices: [{match: '^New conversation$', role: yes}]
    dismiss: [C-c]

rules:
  - name: shell permission
    state: awaiting_confirmation
    when: {modes: &live bracketed_paste, question: '\A(?P<highlighted> )Execute shell\?'}
    description: 'Shell: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [letters]
      question: &question [{in: question, match: '\A(?P<text>[^\[]*)\[', cut: true}]
      margin: 0
      # The preview cuts each line at the window's edge, with no sign of it. The call above the preview is wrapped.
      subject:
        - in: asked
          match: '^(?:```shell|@shell\(.*\):)\n(?P<text>[\s\S]+?)\n(?:```\n)?(?=[\s\S]*^(?P<bold>Preview)\n(?P=text)(?:\n\n· .*(?:\n  .*)*)?\Z)(?=\n|@)'
        - in: asked
          match: '^(?:```shell|@shell\(.*\):)\n(?=(?P<first>.{8}))(?P<text>(?:(?!```|@\w+\().*\n)+?)(?:```\n)?\n*(?P<bold>Preview)\n(?P=first)'
          unless: {asked: '^(?:```shell|@shell\(|Preview$)(?:[\s\S]*^(?:```shell|@shell\(|Preview$)){2}'}
        # Older versions show the call as JSON.
        - in: asked
          match: '^@shell\(.*\): \{"command": "(?P<text>.+)"\}$(?=[\s\S]*^(?P<bold>Preview)\n(?P=text)(?:\n\n· .*(?:\n  .*)*)?\Z)'
      detail: &detail [{in: asked, match: '\A[\s\S]*?(?=(?:\n+· Audio .*(?:\n  .*)*)?\Z)'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {modes: *live, question: '\A(?P<highlighted> )Execute (?:save|append|patch|morph)\?'}
    description: 'Edit: {subject}'
    dialog:
      kind: permission
      about: file
      menus: [letters]
      question: *question
      margin: 0
      subject:
        - in: asked
          match: '\AAssistant:$[\s\S]*?^(?:`{3,}(?:save|append|patch|morph) (?P<text>.+)|@\w+\(.*\):(?:\narguments:)? \{"path":\s+"(?P<text>[^"]+)")'
          unless: {asked: '(?:^(?:`{3,}(?:save|append|patch|morph) |@\w+\()[\s\S]*){2}'}
      detail: *detail
  - name: permission
    state: awaiting_confirmation
    when: {modes: *live, question: *alert}
    description: '{question}'
    dialog: {kind: permission, menus: [letters], question: *question, detail: *detail}
  - name: unknown dialog
    state: awaiting_confirmation
    when: {modes: *live, cursor_row: '\A(?P<highlighted>.)'}
    description: '{question}'
    dialog: {question: [{in: cursor_row}]}

  - name: error
    state: error
    when:
      modes: *live
      input: &prompt '\A(?P<bold>\w)'
      last_message: '\A(?P<bold>System): LLM request failed:\s+(?P<error>.*(?:\n(?!· ).+)*)'
    unless: {title: &asks 'waiting for confirmation'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {modes: *live, input: *prompt}
    unless: {title: *asks, input: *no_prompt}
  - name: history search
    state: idle
    when: {modes: *live, cursor_row: '\A(?:\((?:reverse-)?i-search\)|I-search)', was: idle|error}

  - name: choice of a conversation
    state: awaiting_confirmation
    when: {modes: alternate, picker: '^\* '}
    description: '{question}'
    dialog: {menus: [conversations], question: [{in: screen, match: '\A.*'}]}
  # These questions have no line editor, so they count only where no answer can be streaming.
  - name: trust in a project's commands
    state: awaiting_confirmation
    when: {trust: '', before_cursor: ': \w*\Z'}
    unless: {was: &busy 'thinking|coding|tool_use'}
    description: Trust this project's commands?
    dialog:
      kind: trust
      menus: [trust]
      question: [{in: trust, match: '^Trust and run these\s+commands\?'}]
      detail: [{in: trust, match: '\A.*\n(?P<text>[\s\S]*)^╰', remove: '^│|│$'}]
  - name: question with no line editor
    state: awaiting_confirmation
    when: {title: &not_generating '\Agptme(?! - \S+ generating)', before_cursor: '\[[Yy]/[Nn]\]:? \w*\Z'}
    description: '{question}'
    dialog: &plain {question: [{in: cursor_row}]}
  - name: question of a slash command
    state: awaiting_confirmation
    when: {title: *not_generating, opened_with: '\A/', before_cursor: '\A(?!Assistant: )\S.*: \S*\Z', message: '\AUser: /'}
    description: '{question}'
    dialog: *plain
  - name: editor
    when: {modes: alternate, was: idle|error}

  # The line editor also lets go of the terminal while it redraws, or while a message is logged above it.
  - name: prompt just sent
    state: thinking
    when: {modes: &not_reading '\A(?!.*bracketed_paste)', was: idle|error, input: '\A(?P<bold>\w)[^:]*: +\S', before_cursor: '\A\Z'}
    # A draft that Ctrl-C has thrown away stays in grey.
    unless: {input: '\A(?P<faint>\w)'}
  - name: generating
    state: thinking
    when: {modes: *not_reading, title: '\Agptme - \S+ generating'}
  - name: waiting for the model
    state: thinking
    when: {modes: *not_reading, cursor_row: '\A(?P<bold>\w)[^:]*: Thinking\.\.\.\Z'}
  - name: loading after a first question
    state: active
    when:
      modes: *not_reading
      was: awaiting_confirmation|active
      said: &first_question '\A(?:Trust this project|New conversation or|Starting\Z)'
      before_cursor: '\A\Z'
    unless: {modes: alternate}
    description: Starting
  - name: question just answered
    state: thinking
    when: {modes: *not_reading, was: awaiting_confirmation}
    unless: {just_resized: '', modes: alternate, said: *first_question}
  - name: not reading input
    state: thinking
    when: {modes: *not_reading, was: *busy}

activities:
  - name: retrying
    state: thinking
    when: {screen: '^· WARNING .*(?:\n {4}.*)*?retrying\s+in.*(?:\n {4}.*)*(?:\n.*: Thinking\.\.\.)?\Z'}
    description: Retrying
  - name: reasoning
    state: thinking
    when: {message: '^<think(?:ing)?>$(?![\s\S]*^</think)'}
    description: Reasoning
  # A block in this form is a call wherever it stands.
  - name: edit in a code block
    state: coding
    when: {message: '\AAssistant:$[\s\S]*^`{3,}(?:save|append|patch|morph) (?P<file>.+)'}
    description: 'Edit: {file}'
  - name: edit
    state: coding
    when: {message: '^@(?:save|append|patch|morph)\(.*\):(?:\narguments:)? \{"path": "(?P<file>[^"\n]+)[\s\S]*^(?P<bold>Preview)$'}
    unless: {title: &generating '\Agptme - \S+ generating'}
    description: 'Edit: {file}'
  - name: approved edit
    state: coding
    when: {message: '^(?P<highlighted> )Execute (?:save|append|patch|morph)\?', said: '\A(?P<edit>Edit: .*)?'}
    unless: {title: *generating}
    description: '{edit}'
  - name: shell command
    state: tool_use
    when: {message: '^(?:@shell\(|```shell$)[\s\S]*^(?P<bold>Preview)\n(?P<command>.*)'}
    unless: {title: *generating}
    description: 'Shell: {command}'
  - name: approved tool
    state: tool_use
    when: {message: '^(?P<highlighted> )Execute (?P<tool>\S+)\?|^(?P<bold>Preview)$'}
    unless: {title: *generating}
    description: '{tool}'
  # Some calls need no approval, and have no preview. The title shows that the answer has ended.
  - name: tool
    state: tool_use
    when: {title: *not_generating, message: '\AAssistant:$[\s\S]*^(?:@(?P<tool>\w+)\(|```(?P<tool>shell|ipython|tmux|read|browser|gh)\b)'}
    unless: {message: '^Preview$'}
    description: '{tool}'
  - name: tool with much output
    state: tool_use
    when: {was: tool_use, said: '\A(?P<tool>.*)'}
    unless: {title: *generating, message: '\A(?:\^C)?(?:User|Assistant|System):'}
    description: '{tool}'

errors:
  - {error_kind: login, match: '\AError code: 401\b'}
  - {error_kind: usage_limit, match: '\AError code: (?:402|429)\b(?:.*?(?:try again|resets) (?:in|at) (?P<resets>[^.,\x27]+(?:\.\d+s)?))?|credit balance is too low'}
  - {error_kind: network, match: '\A(?:Connection error|Request timed out)'}

facts:
  model: [{in: screen, match: '^· Using model:\s+(?P<text>\S+)$'}]

driving:
  interrupt: [C-c]
  # A second Enter could reach its first question, where it means yes.
  repeat_enter: false
  echo: '^User: .*(?:\n {6}.*)*'
  not_answer: '\A[\s\S]*^Assistant:$|^<think(?:ing)?>$[\s\S]*?^</think(?:ing)?>$|^· .*(?:\n  .*)*'

launch:
  program: '(.*/)?gptme(\[.*\])?((==|@)[^/]+)?|.*/gptme/(__main__|cli/main)\.py'
  switches: [-r, --resume, -y, --no-confirm, --prune-tool-output, --stream, --show-hidden, -v, --verbose, --profile,
    --no-workspace]
  one_shot_options: [-n, --non-interactive, --show-prompt-stats, --help, --version, --version-json]
  conversation_options: [--name, -r, --resume]
  folder_options: [-w, --workspace]
  files:
    folder: .local/share/gptme
    named_in: 'logs/*/.lock'
    id: '\A(?:logs/)?(?P<text>[^/\n]+)/\.lock\n(?P<pid>\d+)'
    transcript: 'logs/{id}/conversation.jsonl'
    moved:
      - {part: logs, variable: GPTME_LOGS_HOME}
      - {part: logs, variable: XDG_DATA_HOME, to: gptme/logs}
  resume: {arguments: [--name, '{id}']}
  stored:
    cwd:
      - {file: config.toml, regex: '^workspace = "(?P<text>/[^"\\]*)"'}
      - {field: content, where: {role: system}, regex: '^\*\*Working Directory:\*\* (?P<text>/.*)'}
    title: [{file: config.toml, regex: '\A\[chat\]\n(?:\w.*\n)*?name = "(?P<text>[^"\\]+)"'}]
  sandbox:
    hosts: [api.anthropic.com, api.openai.com, openrouter.ai, generativelanguage.googleapis.com, api.deepseek.com]
    url_variables: [OPENAI_BASE_URL, OPENAI_API_BASE]
    variables: [ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, GEMINI_API_KEY, DEEPSEEK_API_KEY, MODEL,
      GPTME_MODEL, TOOL_FORMAT, GPTME_TOOL_FORMAT]
    # It would try to download a tokenizer before every request.
    values: {GPTME_TIKTOKEN_TIMEOUT: '0'}
    copied:
      - {path: .config/gptme/config.toml, without: [mcp, plugins], url_keys: &urls [env.OPENAI_BASE_URL, 'providers.*.base_url'],
        variable_keys: &keys ['providers.*.api_key_env']}
      - {path: .config/gptme/config.local.toml, without: [mcp, plugins], url_keys: *urls, variable_keys: *keys}
      - {path: .config/gptme/credentials.toml}
    shown: [.config/gptme/lessons, .config/gptme/skills]
    # gptme.toml cannot be listed here: gptme fails on the empty folder that would stand for a missing one.
    project_settings: [.gptme]
    transcripts: [.local/share/gptme/logs]
  # With no prompt it would ask which conversation to open. `-` begins another prompt, and `/model` only prints.
  unattended:
    arguments: [--no-confirm, '-', /model]
    replaces: [-y]
    values: {GPTME_TRUST_PROJECT_SHELL: '1'}
