# Aider. docs/agent-rules.md describes the format.
#
# Aider prints line by line, and an answer can hold any text at any column. But its line editor turns bracketed paste on
# only while it waits for the user, and then the cursor's row tells a prompt from a question.
name: aider
process_names: [aider, aider-chat, aider.main, aider-ce]
command_regex: '(?<![^/ ])aider-chat(?:\[.*\])?(?:[=@]|$| )|/aider/(?:__main__|main)\.py'
tested_versions: [0.86.1, 0.86.2]

regions:
  # Each row of a long prompt starts with the mode's name again.
  input: {match: '(?:^(?:[a-z-]+(?: multi)?)?>(?: .*)?$\n?)+'}
  above_input: {above: input}
  last_turn: {in: above_input, from: &turn '(?:^(?:[a-z-]+(?: multi)?)?>(?: .*)?$\n?)+|\A'}
  failure: {in: last_turn, from: '^[ ░█#=]*litellm\.\w|(?<!litellm\.[\s\S]*)^The API provider|^Model \S+ has hit a token|^Only \d+ reflections'}
  turn: {from: *turn}
  # The window's edge can cut a question anywhere.
  question: {match: '^[A-Z].*(?:\n.*){0,3}?\(\n?Y\n?\)(?s:.){8,70}?\]\n?:(?:\s.*)?\Z'}
  before_question: {above: question}
  asked: {in: before_question, before: '(?:^[A-Z].*\?.*\n(?:.*\n){0,2}?Please answer with one of:.*(?:\n[a-z\x27, ]+)?\n?)+\Z', otherwise: before_question}

# Any program can print a log with Aider's banner in it, so only a live prompt or question counts.
recognise:
  - cursor_row: &prompt '\A(?:[a-z-]+(?: multi)?)?>(?: |\Z)'
    above_input: '^(?:Tokens: [\d.]+k? sent, |Aider v\d)[\s\S]*^(?:─{8,}|Repo-map: .*)(?:\n.+)*\Z'
  - {modes: bracketed_paste, cursor_row: '\? \(Y\)es/\(N\)o\S* .*\[(?:Yes|No)\]:'}
  - {before_cursor: '\Aaider> '}

draft:
  in: input
  remove: '^(?:[a-z-]+(?: multi)?)?>'
  cut: true
  unless: {cursor_row: '\A(?!(?:[a-z-]+(?: multi)?)?>(?: |\Z))', modes: '\A(?!.*cursor)'}

menus:
  letters:
    in: question
    option: '(?P<text>\(\n?[YNASD]\n?\)[^/\[]*)'
    # "Don't ask again" refuses, now and from now on.
    choices:
      - {match: '^\( ?Y ?\) ?e ?s', text: Yes, role: yes, keys: [y, Enter]}
      - {match: '^\( ?N', text: No, role: no, keys: [n, Enter]}
      - {match: '^\( ?A ?\) ?l ?l', text: All, role: always, keys: [a, Enter]}
      - {match: '^\( ?S', text: Skip all, keys: [s, Enter]}
      - {match: '^\( ?D', text: Don't ask again, keys: [d, Enter]}
    dismiss: [n, Enter]

rules:
  - name: error
    state: error
    when:
      cursor_row: *prompt
      modes: bracketed_paste
      failure: '\A[ ░█#=]*(?:(?:.*\n){0,3}?.*?Exception\s-\s+)?(?P<error>.+(?:\n(?!The API provider).+){0,2})'
    unless: {failure: '^(?:Tokens: |Retrying in )', last_turn: '^\^C again'}
    description: '{error}'
  - name: prompt
    state: idle
    when: {cursor_row: *prompt, modes: bracketed_paste}
  - name: history search
    state: idle
    when: {cursor_row: '\A(?:\((?:reverse-)?i-search\)|I-search)', modes: bracketed_paste}

  - name: shell permission
    state: awaiting_confirmation
    when: {question: '\ARun (?:shell|pip)', modes: bracketed_paste}
    description: 'Shell: {subject}'
    dialog: &shell
      kind: permission
      about: command
      menus: [letters]
      question: &question [{in: question, match: '\A(?P<text>[\s\S]*?)\(\n?Y\n?\)', cut: true}]
      margin: 0
      # A script may have blank lines of its own.
      subject:
        - {in: asked, match: '^(?:Tokens: .*(?:\n.+)?|Applied edit to .*|You can use /undo.*|.*\]: n\w*)\n\n(?P<text>(?:(?!.*\(Y\)es|Running |Tokens: |Applied edit ).*\n?)+)\Z'}
        - &last_paragraph {in: asked, match: '(?:^.+\n?)+\Z'}
  - name: edit permission
    state: awaiting_confirmation
    when: {question: '\A(?:Allow edits|Create new file)', modes: bracketed_paste}
    description: 'Edit: {subject}'
    dialog: &about_a_subject {kind: permission, menus: [letters], question: *question, subject: [*last_paragraph], margin: 0}
  - name: question about a file or a URL
    state: awaiting_confirmation
    when: {question: '\A(?:Add (?:file|URL) |Open (?:URL|doc))', modes: bracketed_paste}
    description: '{question} {subject}'
    dialog: *about_a_subject
  - name: question
    state: awaiting_confirmation
    when: {question: '', modes: bracketed_paste}
    description: '{question}'
    dialog: &plain {kind: permission, menus: [letters], question: *question}

  # With --no-fancy-input there is no line editor. An answer that streams has no count of tokens after it yet.
  - name: plain prompt
    state: idle
    when:
      before_cursor: '\A(?:[a-z-]+(?: multi)?)?> '
      modes: cursor
      last_turn: '^(?:─{8,}$|Tokens: |Repo-map: |\^C |The API provider)|\A[a-z -]*> /(?:add|drop|clear|ls) '
  - name: named prompt
    state: idle
    when: {before_cursor: '\Aaider> '}
  - name: plain shell permission
    state: awaiting_confirmation
    when: {question: '\ARun (?:shell|pip)', before_cursor: &answering '(?:\A|\]): \w*\Z', modes: cursor, turn: '^Tokens: '}
    description: 'Shell: {subject}'
    dialog: *shell
  - name: plain question about a file
    state: awaiting_confirmation
    when: {question: '\A(?:Allow edits|Create new file|Add file )', before_cursor: *answering, modes: cursor, turn: '^Tokens: '}
    description: '{question} {subject}'
    dialog: *about_a_subject
  - name: plain question
    state: awaiting_confirmation
    when: {question: '', before_cursor: *answering, modes: cursor, turn: '^(?:Tokens: |Repo-map: |Running |You can skip this check|No git repo)|\A[a-z -]*> [/!]'}
    description: '{question}'
    dialog: *plain

  - name: spinner
    state: thinking
    when: {cursor_row: &spinner '\A(?:[ ░█#=]{10}(?<=[░#].*)|[\u2801-\u28ff]) +\w'}
  # The line editor lets go of the terminal while it redraws.
  - name: redrawing after a resize
    when: {just_resized: '', was: idle|error|awaiting_confirmation}
    unless: {just_sent: '', screen: '\]: [yY]\w*(?:\n\nRunning .*|\nApplied .*)?\Z'}
  - name: command of its own
    when:
      was: idle|error
      turn: '\A[a-z -]*>(?: /(?:(?:add|chat-mode|clear|copy|copy-context|diff|drop|edit|editor|editor-model|exit|ls|map|map-refresh|model|models|multiline-mode|quit|read-only|reasoning-effort|reset|save|settings|think-tokens|tokens|undo|weak-model)(?: .*)?|ask|code|architect|context|help))?$|^\^C '
  - name: editor for the prompt
    when: {was: idle|error, modes: alternate}
  - name: loading after a first question
    state: active
    when: {was: awaiting_confirmation|active, said: 'gitignore|analytics|git repo found|new in this version|\AStarting\Z'}
    description: Starting
  - name: interactive command
    when: {was: tool_use, modes: bracketed_paste}
    unless: &may_ask {before_cursor: '\]: \w*\Z'}
  - name: not reading input
    state: thinking
    when: {was: '', modes: '\A(?!.*bracketed_paste)'}
    unless: *may_ask

activities:
  - name: applied edit
    state: coding
    when: {turn: '^Applied edit to (?P<file>.*)(?:\n[^A-Z\n]{2,12}Generating commit.*|\nCommit .*(?:\nYou can use /undo.*)?)?\Z'}
    description: 'Edit: {file}'
  - name: retrying
    state: thinking
    when: {turn: '^Retrying in [\d.]+ seconds\.\.\.(?:\n[ ░█#=]{10}.*)?\Z'}
    description: Retrying
  - name: waiting for the model
    state: thinking
    when: {cursor_row: *spinner}
  - name: shell command
    state: tool_use
    when: {modes: cursor, turn: '\]\n?:\s*(?:[yY]\w*)?\n\nRunning (?P<command>.*)(?![\s\S]*(?:\(Y\)es|^Tokens: ))'}
    description: 'Shell: {command}'
  - name: the user's command
    state: tool_use
    when: {turn: '\A[a-z -]*> (?:!|/run |/test |/(?=git |lint\b|test$|web ))(?P<command>.*)'}
    unless: {turn: '\(Y\)es|^Tokens: |^Added \d+ lines? of output'}
    description: 'Shell: {command}'
  # A command's output can push its name off the screen, or look like a prompt.
  - name: command that still runs
    state: tool_use
    when: {was: tool_use, said: '\A(?P<command>.*)'}
    unless: {screen: '^(?:Added \d+ lines? of output|Tokens: ).*(?:\n.*){0,2}\Z(?<!^Running .*)'}
    description: '{command}'
  - name: search and replace
    state: coding
    when: {turn: '^ ?(?P<file>[^\s`<>]\S*)\n+(?: ?```.*\n)? ?<{5,9} SEARCH(?:(?![\s\S]*^ ?>{5,9} REPLACE)|(?:\n(?! ?>{5,9} REPLACE).*)*\n ?>{5,9} REPLACE(?:\n+ ?`*)?\Z)'}
    description: 'Edit: {file}'
  - name: unified diff
    state: coding
    when: {turn: '^ ?--- .*\n ?\+\+\+ (?P<file>\S+).*(?:\n(?: ?[-+@ ].*|`*)?)*\Z'}
    description: 'Edit: {file}'
  - name: listing under a file's name
    state: coding
    when: {turn: '\n\n(?P<file>[\w./-]*[\w-]\.[a-z]\w{0,5})(?=\n\n|\n```|\Z)(?![\s\S]*(?:^ ?>{5,9} REPLACE|^Tokens: |\(Y\)es))'}
    description: 'Edit: {file}'
  - name: whole file
    state: coding
    when: {turn: '\d+ / +\d+ lines \[[█░]', said: '\A(?P<edit>Edit: .*)?'}
    description: '{edit}'
  - name: edit taller than the window
    state: coding
    when: {was: coding, said: '\A(?P<edit>Edit: .*)?'}
    unless: {turn: '^ ?>{5,9} REPLACE\n+[^`\n]|^Tokens: |\A[a-z -]*> '}
    description: '{edit}'
  - name: reasoning
    state: thinking
    when: {turn: '^► \**THINKING(?![\s\S]*^► \**ANSWER)'}
    description: Reasoning

facts:
  model:
    - in: screen
      match: '^Aider v\d\S*\n(?:Main model|Models?):\s+(?P<text>\S+)\s+with\s'

driving:
  interrupt: [C-c]
  # It loses no key, and would keep a second Enter for its next question.
  repeat_enter: false
  echo: '(?:^(?:[a-z-]+(?: multi)?)?>(?: .*)?\n)+'
  not_answer: '^Tokens: [\d.]+k? sent, .*|^─{8,}(?:\n.+)*\Z'

launch:
  program: '(.*/)?aider(-chat)?|.*/aider/(__)?main(__)?\.py'
  switches: [--restore-chat-history, --no-restore-chat-history, --yes-always]
  prompt_options: [--load]
  one_shot_options: [-m, --msg, --message, -f, --message-file, -h, --help, --version]
  conversation_options: [--restore-chat-history, --no-restore-chat-history]
  positionals: files
  data_variables: [AIDER_CHAT_HISTORY_FILE]
  read_arguments: [--read, '{file}']
  resume: {arguments: [--restore-chat-history]}
  stored:
    in_project: true
    each: .aider.chat.history.md
    variable: AIDER_CHAT_HISTORY_FILE
    prompt: [{regex: '^#### (?![/!<])(?P<text>.*\S)'}]
  sandbox:
    hosts: [api.anthropic.com, api.openai.com, generativelanguage.googleapis.com, openrouter.ai, api.deepseek.com]
    url_variables: [OPENAI_API_BASE, AIDER_OPENAI_API_BASE, ANTHROPIC_API_BASE, OLLAMA_API_BASE]
    variables: ['AIDER_*', 'LITELLM_*', ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY,
      DEEPSEEK_API_KEY]
    copied:
      - {path: .aider.conf.yml, url_keys: [openai-api-base]}
      - {path: .aider.model.metadata.json}
      - {path: .aider.model.settings.yml}
  # With this it edits with no question, but declines every shell command.
  unattended: {arguments: [--yes-always, --no-check-update, --no-show-release-notes, --no-analytics]}
