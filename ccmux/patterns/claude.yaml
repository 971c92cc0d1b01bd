# Claude Code. docs/agent-rules.md describes the format.
#
# From the top, the interface is a transcript, a status row, an input box and a footer. A dialog or a menu is a panel
# in place of the box. Claude starts its own rows at column 0 and indents all other text, so a quotation matches nothing.
name: claude
process_names: [claude, claude.exe]
command_regex: '@anthropic-ai/claude-code|(?:^|/)claude/versions/\d'
tested_versions: [2.0.76, 2.1.50, 2.1.197, 2.1.280, 2.1.283, 2.1.358]

regions:
  # A rule below a box means that the box is a leftover from before a resize.
  box:
    match: '^─(?:.*─\n[❯>!#](?:\xa0.*| (?!\d\. ).*)?|.* ↑ \d+ more ─+)\n(?:(?: .*)?\n)*─{8}.*$(?![\s\S]*^[─▔]{8})'
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  # The rule above "Chat about this" is inside a question.
  panel: {from: '^[─▔]{8}.*$(?!\n[❯ ] +(?:\d+\. )?Chat about)'}
  above_panel: {above: panel}
  transcript: {above: box, otherwise: above_panel}
  # The spinner, or the line that ends a turn: any glyph that starts nothing else. Tips and prompts may follow it.
  status:
    in: transcript
    match: '^(?:(?:[·✢✳✶✻✽*] .*….*\n)?[^\w\s!-)+-~●⏺❯∴∷⎿\u2500-\u259f] \S.*|● [\w-]+…(?= \(.*(?:\ds|tokens|thinking|interrupt)).*)(?:\n(?:[ ❯>].*)?)*\Z'
  spinner: {in: status, match: '\A.*(?:…|(?:\n  .*)?[Rr]etrying)[\s\S]*'}
  above_spinner: {in: transcript, above: spinner, otherwise: transcript}
  before_queue: {in: above_spinner, before: '(?:^❯ .*\n(?:  .*\n)*?  .*(?:Queued|to send now).*\n*)+(?: {8}.*)?\Z', otherwise: above_spinner}
  turn: {in: before_queue, from: '^[❯>!] |\A'}
  # The newest entry. A running tool's bullet blinks to a space, so such an entry is known by its `⎿`, or an edit by its name.
  latest: {in: turn, from: '^\S|(?<=\n\n)  \S.*(?:\n {2,6}\S.*){0,3}\n  ⎿(?!.*Interrupted)|^  (?:Update|Write)\(.*\)\Z|\A'}

  # A tall dialog pushes its own top off the screen.
  dialog: {in: panel, otherwise: framed}
  framed: {match: '^╭─+╮\n(?:│.*\n)*│ ❯ .*\n(?:│.*\n)*╰─+╯(?:\n(?: .*)?)*\Z', otherwise: screen}
  numbered: {in: dialog, from: '^│?(?: {0,4}❯| {0,5}) ?1\. '}
  pointed: {in: panel, match: '(?:^ {3,5}\S.*\n)*^ {1,3}❯ \S.*(?:\n {3,5}\S.*)*'}
  options: {in: numbered, otherwise: pointed}
  beside_preview: {in: numbered, match: '\A. 1\. .* {2}┌─+┐$[\s\S]*'}
  asked: {in: dialog, above: options}
  # A dialog that opens while the box holds a draft stays above it, and takes no keys until the box is empty.
  held_back: {in: transcript, match: '^─{8}.*\n(?:(?:[ ╌].*)?\n)*(?=  Send or clear your message.*(?:\n(?: .*)?)*\Z)'}
  held_options: {in: held_back, from: '^ {0,4}1\. '}
  held_asked: {in: held_back, above: held_options, otherwise: held_back}
  last_rows: {last: 3}
  plan: {after: '^ {1,3}Ready to code\?', before: '^ *(?:─{8}|Would you like to proceed)'}

recognise:
  - box: ''
    footer: '\A(?: .*\n|\n)*? .*(?:\? for shortcuts|esc to interrupt|← for agents|[⏸⏵] .* on\b).*(?:\n(?: .*)?)*\Z'
  - box: '\A.*\n❯\xa0'
    footer: '\A(?: .*|\n)*\Z'
    modes: bracketed_paste
  - options: '^ *❯ *\S'
    dialog: '^ {1,3}(?:Accessing workspace|Do you trust the files|Trust this (?:folder|repository))[\s\S]*(?:Claude\s+Code|code\.claude\.com|Yes, I trust this repository)[\s\S]*(?i:enter to confirm).*\Z'
    modes: bracketed_paste
  - options: '❯ '
    dialog: '^[│ ]{1,3}(?:New|\d+ new) MCP servers? found in[\s│]+\.mcp\.json[\s\S]*(?i:enter to confirm).*\Z'
    modes: bracketed_paste

draft:
  in: input
  remove: '\A[❯>]\s?|(?<=\A[!#])\xa0'
  placeholder: '\A(?:Try ".*"|Press up to edit queued messages)\Z'
  # In some versions a menu that is opened in mid-turn takes the keys, and leaves the box on the screen.
  unless:
    transcript: '^─{8}.*\n(?:(?: .*)?\n)* .*[Ee]sc to (?:cancel|close|clear|go back).*\Z'
    footer: &agents_view '(?:^  |· )(?:enter to (?:return|open|create)|space to reply)'

menus:
  numbered:
    in: numbered
    option: '^│? {0,6}(?:(?P<selected>❯) ?)?(?P<key>\d)\. ?(?P<text>.*(?:\n│? {5,}(?!\d\. |shift\+tab to)[^\s│].*)*)(?P<feedback>\n│? {5,}shift\+tab to approve)?'
    remove: '\((?:esc|shift\+tab)\)| ✔$|^│|│$'
    # Any yes that is not known to be narrow may grant more than was asked.
    choices: &meanings
      - {match: '^(?:Type here to tell|Tell) Claude', role: no, keys: [Escape], takes_text: true}
      - {match: '^No, and tell Claude what to do differently$', role: no, keys: [Escape], takes_text: true}
      - {match: '^No$', role: no, field_keys: [Tab]}
      - {match: '^No\b|^Continue without', role: no, typed: true}
      - {match: '^Use this MCP server$', role: yes}
      - {match: '^Use this and all', role: always}
      - {match: '^Yes, and tell Claude what to do next', role: yes, takes_text: true}
      - {match: '^Yes(?:, (?:proceed|continue|enter plan mode|I trust this (?:folder|repository)|(?:and )?manually approve edits))?$', role: yes}
      - {match: '^Yes, and switch to (?:default|manual)', role: yes}
      - {match: '^Yes, switch to (?:Opus|Sonnet|Haiku|Fable|claude-)', role: yes}
      - {match: '^Yes\b', role: always, typed: true}
  pointed:
    in: pointed
    option: '^ +(?:(?P<selected>❯) )?(?P<text>\S.*)'
    remove: ' ✔$'
    choices: *meanings
  # The rows under an answer describe it, and an answer that starts with "Yes" approves nothing.
  answers:
    in: numbered
    option: '^ {0,4}(?:(?P<selected>❯) )?(?:(?P<key>\d)\. (?:\[(?P<ticked>.)\] )?| +(?=(?:Submit|Next)$))(?P<text>.+)(?P<description>(?:\n {5,}(?!\d\. |(?:Submit|Next)$)\S.*)*)'
    choices:
      - {match: '^Type something', takes_text: true}
      - {match: '^Cancel$', role: no}
  # Each answer's preview is in a box at the right. Here a digit only moves the pointer.
  previewed:
    in: beside_preview
    option: '^(?:(?P<selected>❯)| ) \d\. (?P<text>.*(?:\n {4,5}(?!\d\. )\S.*)*)'
    remove: ' {2,}(?:[┌│├└]|Notes: ).*'
  held_back:
    in: held_options
    option: '^ {0,4}\d\. (?P<text>.*(?:\n {5,}(?!\d\. )\S.*)*)'
    choices: [{match: '^Yes$', role: yes}, {match: '^Yes\b', role: always}, {match: '^No\b', role: no}]
    dismiss: []

rules:
  - name: permission held back by a draft
    state: awaiting_confirmation
    when: {held_asked: &asks_now '^ Do you want to (?:.*\n){0,2}.*\?\Z'}
    description: &held_back Send or clear the draft to answer
    dialog:
      kind: permission
      menus: [held_back]
      question: [{in: held_asked, match: *asks_now}]
      subject: [{in: held_asked, match: '\A.*\n (?:Bash|PowerShell) command[\s\S]*?^╌+\n(?P<text>(?: .*\n|\n)+)╌+$', remove: '^ │'}]
      detail: [{in: held_asked, remove: '^ *[─▔╌]{8,}$'}]
  - name: other dialog held back by a draft
    state: awaiting_confirmation
    when: {held_back: ''}
    description: *held_back
  # Some versions show the spinner for a moment around a command of their own.
  - name: local command
    state: idle
    when:
      just_sent: '\A/(?:add-dir|agents|clear|color|config|context|copy|cost|diff|doctor|effort|exit|export|fast|help|hooks|ide|mcp|memory|model|new|output-style|permissions|plugins?|quit|rename|reset|resume|rewind|settings|skills|stats|status|tasks|theme|todos|usage|vim)(?: |\Z)'
      was: idle|error
      box: ''
    overrules: true
  - name: command with no spinner
    state: idle
    when: {just_sent: '\A/', was: idle|error, box: ''}
    unless: {spinner: ''}
    overrules: true
  # The list of all sessions has a box too, whose text would start another one.
  - name: agents view
    state: idle
    when: {footer: *agents_view}
  - name: menu just closed
    state: idle
    when: {just_closed: '\A/', was: idle|error, box: ''}
    overrules: true
  - name: spinner over the box
    state: thinking
    # With reduced motion the glyph is an answer's bullet, and only the colour of its words tells them apart.
    when: {box: '', spinner: '\A(?:[^●]|● (?P<coloured>\w))'}
  - name: spinner with no colours
    state: thinking
    when: {input: '\A❯', spinner: ''}
    unless: {box: &in_colour '\A(?P<faint>─)|\A(?P<coloured>─)'}
  - name: still spinner with no colours
    state: thinking
    when: {input: '\A❯', latest: '\A● [\w\x27-]+…$'}
    unless: {box: *in_colour, status: '', footer: '\? for shortcuts', title: '^✳'}
    weak: true
  - name: grey prompt
    state: thinking
    when: {input: '\A(?P<faint>[❯>])'}
  - name: interrupt hint
    state: thinking
    when: {footer: '(?:^  |· )esc to int'}
  - name: queued prompt
    state: thinking
    when: {input: '\A..Press up to edit queued', draft: '\A\Z', was: &busy 'thinking|coding|tool_use'}
    weak: true
  - name: waiting for subagents
    state: tool_use
    when: {status: '\A. Waiting for \d+ '}
    unless: {transcript: &scrolled '(?:Jump to bottom|new messages?) \(.*\) ↓', panel: '^ *❯ \d'}
    description: Waiting for subagents
  - name: scrolled up while subagents run
    when: {box: '', was: tool_use, transcript: *scrolled}
  - name: background shell
    state: idle
    when: {box: '', status: '\A.* for \d.*(?:\n  .*)?still\s+running'}
    overrules: true
  - name: busy title over the box
    state: thinking
    when: {title: &busy_title '^[\u2801-\u28ff◐◑◒◓] ', box: ''}
    unless: {status: &done '\A. [\w\x27-]+ for \d+[smh]', footer: '\d (?:shell|bash|background task)'}
  # Claude then reports that it is idle. The hook's command comes before its reason, and may be long.
  - name: prompt refused by a hook
    state: error
    when:
      box: ''
      transcript: '^(?:[●⏺∷] |  ⎿\s+)(?:UserPromptSubmit operation blocked by hook:\s+(?:\[(?:.|\n )*?\]:\s+)?|Operation stopped by hook(?:: |$))(?P<reason>(?!Original prompt:).*(?:\n {2,5}(?!Original prompt:)\S.*)*)(?:\n(?: .*)?)*\Z'
    unless: {transcript: *scrolled}
    description: 'A hook refused the prompt: {reason}'
    overrules: true
  - name: error
    state: error
    when:
      box: ''
      transcript: &error '^(?:[●⏺∷] |  ⎿ (?:\xa0|(?=(?P<coloured>\S))))(?!Usage limit reached · set)(?P<error>(?:API Error\b|Invalid API key ·|Not logged in ·|Login expired ·|You.re out of extra usage|Please run /login|OAuth token (?:revoked|has expired)|Credit balance (?:is )?too low|Prompt is too long$|Context limit reached|Request timed out$|You.ve (?:hit|reached) your (?:\S+ ){0,2}limit|(?:Claude (?:AI )?usage|Usage|Weekly|Session|5-hour) limit reached).*(?:\n {2,5}\S.*)*)(?:\n(?![●⏺❯>!]|∷ (?!Usage limit reached · set|Automatic continue)|  ⎿.*Interrupted).*)*\Z'
    unless: {transcript: *scrolled}
    description: '{error}'
  # Without colours, a draft or a status line can leave no sign at all that an answer is streaming.
  - name: unfinished answer
    state: thinking
    when: {was: *busy, input: '\A❯', latest: '\A[●⏺ ]'}
    unless: {box: *in_colour, status: '', footer: '\? for shortcuts', title: '^✳', latest: '^  ⎿'}
    weak: true
    lasts: 3
  - name: prompt
    state: idle
    when: {box: ''}

  - name: dialog under the transcript view
    when: {was: awaiting_confirmation, panel: &dialog_waiting '\A.*\n  dialog waiting'}
  - name: dialog behind the transcript view
    state: awaiting_confirmation
    when: {panel: *dialog_waiting}
    description: A dialog waits behind the transcript view
  - name: transcript view at work
    state: thinking
    when: {panel: '\A.*\n  working ·'}
  - name: transcript view with a busy title
    state: thinking
    when: {panel: &transcript_view '\A.*\n.*Showing detailed', title: *busy_title}
  - name: transcript view after a turn
    state: idle
    when: {panel: *transcript_view, was: *busy, transcript: '(?:^\S [\w\x27-]+ for \d+[smh].*|Interrupted ·.*)(?:\n(?: {8}.*)?)*\Z'}
  - name: transcript view in mid-turn
    state: thinking
    when: {panel: *transcript_view, was: *busy}
    weak: true
  - name: transcript view
    when: {panel: *transcript_view, was: ''}
  - name: transcript view with no past
    state: idle
    when: {panel: *transcript_view}
    weak: true

  - name: folder trust
    state: awaiting_confirmation
    when: {options: &pointer '^ *❯ *\S', dialog: '^ {1,3}(?:Do you trust the files|Trust this (?:folder|repository)|Accessing workspace|(?:❯ )?(?:\d\. )?Yes, I trust this (?:folder|repository))'}
    unless: {asked: '^╌|^ Do you want to'}
    description: Trust this folder?
    dialog:
      kind: trust
      menus: [numbered, pointed]
      question: [{in: asked, match: '^ +(?P<text>[A-Z][^?\n]*(?:\n [^?\n]+)?\?)'}]
      subject: [{in: asked, match: '\A(?:.*\n)*? +(?P<text>[/~].*(?:\n (?!Opened from )\S.*)*)'}]
      # A diff is drawn a moment after its dialog, with `…` in its place until then.
      detail: &detail [{in: asked, remove: '^ *[─▔╌]{8,}$|^ │(?= |$)', unless: {asked: '^…$'}}]
  - name: question
    state: awaiting_confirmation
    when: {numbered: *pointer, dialog: '\A[─▔].*\n+(?: *Planning: (?:.+\n)+?\n*)?(?:  Ask\b|←? *[☐☒])|^[❯ ]+\d\. (?:\[.\] )?(?:Type something|Submit answers|Chat about this)'}
    unless: {asked: '^╌'}
    description: '{question}'
    dialog:
      kind: question
      menus: [previewed, answers]
      question:
        - {in: numbered, match: 'Submit answers'}
        - {in: asked, match: '(?:^(?![─▔←]|  Ask\b| *[☐☒]).+\n?)+\Z'}
      detail: [{in: asked, remove: '^[─▔←].*|^  Ask\b.*|^ *[☐☒].*'}]
      whole: [{panel: '\A[─▔].*\n+(?:  Ask\b|←? *[☐☒])'}]
  - name: plan
    state: awaiting_confirmation
    when: {numbered: *pointer, dialog: '\A[─▔].*\n+(?: +─+\n+)? +(?:Ready to code|E(?:xit|nter) plan mode)\?|^[❯ ]+\d\. Yes, (?:and )?manually approve'}
    description: Approve the plan?
    dialog:
      kind: plan
      menus: [numbered]
      question:
        - {in: asked, match: '\A.*\n+(?: +─+\n+)?(?P<text> +E(?:xit|nter) plan mode\?)'}
        - {in: asked, match: 'Would\s+you\s+like\s+to\s+proceed\?'}
      detail: [{in: plan, remove: '^ *╌{8,}$'}, {in: asked, remove: '^ *[─▔╌]{8,}$|^▔.*'}]
      # A plan that has to be scrolled has an arrow at the right of its first or last row.
      whole:
        - {plan: '\A(?![\s\S]*[↑↓]$)[\s\S]*^ *╌{8}[\s\S]*^ *╌{8}'}
        - {panel: '\A.*\n+(?: +─+\n+)? +Enter plan mode\?'}
  - name: shell permission
    state: awaiting_confirmation
    when: {options: *pointer, dialog: '\A(?:[─▔].*\n+)? (?P<tool>Bash|PowerShell) command'}
    description: '{tool}: {subject}'
    dialog:
      kind: permission
      about: command
      menus: [numbered, pointed]
      question: &question [{in: asked, match: '(?:Do you want|Would you like)(?:.*\n(?! *(?:Do you want|Would you like))){0,3}?.*\Z'}]
      subject:
        - {in: asked, match: '^╌+\n(?P<text>(?: .*\n|\n)+)╌+$', remove: '^ │', unless: &withheld {asked: '^ \(value cannot be shown'}}
        - {in: asked, match: '\A(?:(?:[─▔].*| \S.*)?\n)++(?P<text>(?:(?: {3}.*)?\n)+)', skip_faint: true, remove: '^ {1,3}│', unless: *withheld}
      detail: *detail
      notice: &notice [{in: asked, match: '^╌+\n(?P<text>(?:(?! Do you want to)(?: .*)?\n)+) Do you want to'}]
      whole: &has_its_top [{panel: '\A[─▔].*\n+ [A-Z](?![\s\S]*^ (?:[↑↓] \d+ more|\(value cannot be shown))'}]
  - name: edit permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^ Do you want to (?:make this edit to|insert this cell|delete this cell)\s(?:.*\n){0,3}.*\Z'}
    description: 'Edit: {subject}'
    dialog: &file_dialog
      kind: permission
      about: file
      menus: [numbered, pointed]
      question: *question
      subject:
        - {in: panel, match: '\A.*\n (?:Edit|Create|Overwrite|Write) (?:file|notebook)(?: · from .*)?\s+(?P<text>\S.*(?:\n \S.*)*)\n╌'}
        - {in: asked, match: 'Do you want to (?:make this edit to|create|overwrite)\s+(?P<text>.*(?:\n.*){0,2})\?\Z'}
      detail: *detail
      excerpt:
        - {in: asked, when: {asked: '^ Do you want to create\s'}, remove: '^(?! *\d+ ).*|^ *\d+ \+?'}
        - {in: asked, remove: '^(?! *\d+ \+).*|^ *\d+ \+'}
      notice: *notice
      whole: [{panel: '\A[─▔].*\n+ [A-Z](?![\s\S]*(?:^ [↑↓] \d+ more|cannot\s+be\s+(?:shown|reviewed)))[\s\S]*^╌+\n *\d+ [\s\S]*^╌+$'}]
  - name: write permission
    state: awaiting_confirmation
    when: {options: *pointer, asked: '^ Do you want to (?:create|overwrite)\s(?:.*\n){0,3}.*\Z'}
    description: 'Write: {subject}'
    dialog: *file_dialog
  - name: tool permission
    state: awaiting_confirmation
    when: {options: *pointer, panel: '\A.*\n+ (?P<tool>[A-Z][\w ]*?)(?: file| ·.*)?$', asked: &asks '^ Do you want to (?:proceed|allow)(?:.*\n)?.*\?\Z'}
    description: '{tool}: {subject}'
    dialog:
      kind: permission
      menus: [numbered, pointed]
      question: *question
      subject:
        - {in: asked, match: '^ +(?:Read|Search|Glob|Grep|List)\((?P<text>.*(?:\n .*)*?)\)$'}
        - {in: asked, match: '^ +(?:url: "?)?(?P<text>https?://[^\s"]+(?:\n +[^\s"]+(?=$|"))*)'}
        - {in: asked, match: '^╌+\n(?P<text>(?: .*\n|\n)+)╌+$', remove: '^ │'}
        - {in: asked, match: '\A.*\n+.*\n+(?P<text>(?: {2}.*\n)+)'}
      detail: *detail
      excerpt:
        - {in: asked, match: '^ +(?:Read|List)\((?P<text>.*(?:\n .*)*?)\)$'}
        - {in: asked, match: '^╌+\n(?P<text>(?: .*\n|\n)+)╌+$', remove: '^(?! [\w-]+: ).*'}
      notice: *notice
      whole: *has_its_top
  - name: tall permission
    state: awaiting_confirmation
    when: {numbered: *pointer, asked: *asks}
    description: '{question}'
    dialog:
      kind: permission
      menus: [numbered]
      question: *question
      subject: [{in: asked, match: '^╌+\n(?P<text>(?: .*\n|\n)+)╌+$', remove: '^ │', unless: *withheld}]
      detail: *detail
      excerpt: [{in: asked, match: '(?:^ │.*\n)+(?=╌+$)'}]
      notice: *notice

  # Someone who types a command is there to use its menu. After `send`, nobody is. Either may be asked to confirm.
  - name: menu that a script opened
    state: awaiting_confirmation
    when: {opened_by_paste: '\A/', panel: '^ *❯ \S|(?i:enter to (?:confirm|select|save|continue))'}
    description: '{question}'
    dialog: &unknown
      menus: [numbered, pointed]
      question: [{in: asked, match: '^.*\?$'}, {in: dialog, match: '\A[─▔╭].*\n[\s│─]*+(?P<text>[^│\n]+)'}]
      detail: [{in: asked, remove: '^[ ╭]*[─▔╌]{8,}╮?$|^│| *│$'}, {in: panel, remove: '^ *[─▔╌]{8,}$'}]
  - name: question that a command asks
    state: awaiting_confirmation
    when: {panel: '\A.*\n+ +[A-Z].*\?$', options: '^ *(?:❯ )?(?:\d\. )?(?:Yes|No)\b'}
    description: '{question}'
    dialog: *unknown
  - name: spinner over a menu
    state: thinking
    when: {spinner: '', opened_with: '\A/'}
  - name: menu after a turn
    state: idle
    when: {status: *done, opened_with: '\A/'}
  - name: menu in mid-turn
    when: {was: *busy, opened_with: '\A/'}
  - name: menu that the user opened
    state: idle
    when: {was: 'idle|error', opened_with: '\A(?:/|\Z)', dialog: '^[─▔]{8}|[Ee]sc to'}
  - name: menu under its command
    state: idle
    when: {transcript: '^[❯>] /\S.*\Z', panel: '[Ee]sc to'}
    unless: {was: *busy}
  - name: known menu
    state: idle
    when: {panel: '\A.*\n+ +(?:Select model|Rewind|Resume [Ss]ession|Search prompts|Theme|Settings:?  |Permissions:?  |Help  |Background tasks)'}
    unless: {was: *busy}
  - name: draft taller than the window
    when: {opened_with: '\A[^/]', screen: '\A(?:(?: .*)?\n)+─{8,}(?:\n.*){0,8}\Z'}
    unless: {panel: '❯|(?i:enter to)'}
  # Output that was meant for the old size garbles the screen, and the box's mark may land before a numbered row.
  - name: not yet redrawn after a resize
    when: {just_resized: '', was: 'thinking|coding|tool_use|idle|error'}

  - name: unknown dialog
    state: awaiting_confirmation
    when: {dialog: '\A[─▔]{8}[\s\S]*^ *❯ \S|^│? ❯ \d\. '}
    description: '{question}'
    dialog: *unknown
  - name: unknown dialog with no options
    state: awaiting_confirmation
    when: {last_rows: '(?i)^ {0,3}(?:\S.* · )?(?:press )?enter to (?:confirm|select|continue)\b', modes: bracketed_paste}
    description: '{question}'
    dialog: *unknown

activities:
  - name: scrolled up
    state: thinking
    when: {transcript: *scrolled}
    weak: true
  - name: retrying with a count
    state: thinking
    when: {spinner: '\A. (?P<cause>.*(?:\n  .*)??)\s+·\s+[Rr]etrying[^·]*?[·(]\s*attempt\s+(?P<attempt>\d+/\d+)'}
    description: &retrying 'Retrying (attempt {attempt}): {cause}'
  - name: retrying under the prompt with a count
    state: thinking
    when: {latest: '^  ⎿\s+(?P<cause>\S.*(?:\n {4,}.*)*?)\s+(?:·\s+)?Retrying\s+in\s[^()]*\(attempt\s+(?P<attempt>\d+/\d+)\)(?:\n.*)?\Z'}
    description: *retrying
  - name: retrying
    state: thinking
    when: {spinner: '\A.*(?:\n  .*)?· [Rr]etrying'}
    description: Retrying
  - name: retrying under the prompt
    state: thinking
    when: {latest: '^ +(?:⎿\s+)?Retrying in \d.*(?:\n.*)?\Z'}
    description: Retrying
  - name: compacting
    state: thinking
    when: {spinner: '\A. Compacting'}
    description: Compacting
  - name: shell mode
    state: tool_use
    when: {turn: '\A! +(?P<command>.*)(?:\n .*)*\n?(?: {8}.*)?\Z'}
    unless: {spinner: ''}
    description: 'Bash: {command}'
  - name: running tool
    state: tool_use
    when: {turn: '^[●⏺ ] (?P<tool>[A-Z][\w ]*)\((?P<subject>.*?)\)?(?:\n {6}.*)*\n(?:  ⎿\s+(?:Running(?! in the background)|Fetching|Initializing|Searching).*|(?: .*\n)* +\(?ctrl\+b .*)$'}
    description: '{tool}: {subject}'
  # The word stays for two seconds however short the thought was, and in 2.0 it outlasts an interrupt.
  - name: reasoning
    state: thinking
    when: {spinner: '\A.*[(·] ?(?:still |almost done |deep in )?thinking\b'}
    description: Reasoning
    lags: 2.1
  - name: edit
    state: coding
    when: {latest: '\A[●⏺ ] (?:Update|Edit|Edit Notebook)\((?P<file>.*?)\)?$'}
    description: 'Edit: {file}'
  - name: write
    state: coding
    when: {latest: '\A[●⏺ ] (?:Write|Create)\((?P<file>.*?)\)?$'}
    description: 'Write: {file}'
  - name: edit taller than the window
    state: coding
    when: {spinner: '', latest: '\A(?:  ⎿\s+(?:Wrote|Added|Removed|Updated) .*\n)?(?: {4,}.*\n)*? {4,}\d+ .*(?:\n {4,}.*)*\Z', said: '\A(?P<edit>(?:Edit|Write): .*)?'}
    unless: {latest: '^ +\(?ctrl\+b '}
    description: '{edit}'
  - name: finished tool
    state: thinking
    when: {latest: '\A(?P<coloured>[●⏺]) .*(?:\n {2,6}\S.*)*\n  ⎿'}
    unless: {turn: &unfinished '^(?:(?P<faint>[●⏺])| ) [A-Z][\w ]*\(.*(?:\n {6}.*)*\n  ⎿'}
  - name: shell command
    state: tool_use
    when: {latest: '^  ⎿\s+\$ (?P<command>(?:.|\n {5}(?!\(ctrl|\(\d+[smh]))*?)(?: \(\d+[smh].*)?(?=\n {5}\((?:ctrl|\d+[smh])|\n(?! {5}\S)|\Z)'}
    description: 'Bash: {command}'
  - name: tool
    state: tool_use
    when: {latest: '\A[●⏺ ] (?P<tool>[A-Za-z][\w :.-]*?)(?: \(MCP\))?\((?P<subject>(?!ctrl\+o).*?)\)?(?:\n {6}.*)*(?:\n  ⎿|(?<=\))\Z)'}
    # A sentence can end in a bracket too.
    unless: {latest: '\A[●⏺] [^(]* (?:[a-z_][\w.]*)?\((?![\s\S]*(?:MCP\)|\n  ⎿))'}
    description: '{tool}: {subject}'
  - name: group of tools
    state: tool_use
    when: {latest: '\A[●⏺ ] (?!Thinking for|Thought for)(?P<action>\S.*?)(?: · \d+[smh].*|….*| \(ctrl\+o.*)?(?:\n {2,6}\S.*)*\n(?:  ⎿(?!\s+Tip:)| +[├└](?!──))'}
    description: '{action}'
  - name: tool taller than the window
    state: tool_use
    when: {latest: '^  ⎿\s+Running…|^ +\(?ctrl\+b '}

errors:
  - error_kind: usage_limit
    match: '\A(?:You.ve (?:hit|reached) your (?:\S+ ){0,3}limit|You.re out of extra usage|(?:Claude (?:AI )?usage|Usage|Weekly|Session|5-hour) limit reached|Credit balance (?:is )?too low)(?:.*?(?:\bresets|will reset at) (?P<resets>.*?\d[ap]m(?: \([^)]*\))?))?'
  - error_kind: login
    match: '\A(?:Invalid API key|Not logged in|Login expired|Please run /login|OAuth token|API Error: 401\b|API Error.* · Please run /login)'
  - error_kind: network
    match: '\A(?:Request timed out|API Error:? \(?(?:Connection|Unable to connect|Couldn.t connect|Request timed out|No response from|.*\(E(?:CONN|NOTFOUND|AI_AGAIN|TIMEDOUT|NET|HOST)))'

# With a background shell, Claude reports `working` although the prompt is ready.
ignore_reports: 'still running$'

facts:
  model:
    - in: transcript
      match: '^[❯>] /model.*\n  ⎿\s+Set model to [^·\n]*?(?P<text>claude-[\w.-]+|[A-Z][a-z]+ \d+(?:\.\d+)?)'
      unless: {transcript: *scrolled}
    - in: transcript
      match: '^(?: ?\*? ?(?<!^  )[▐▝][▀-▟]+[ *]+|│ +)(?P<text>claude-[\w.-]+|(?:Opus|Sonnet|Haiku|Fable) \d+(?:\.\d+)?|\w[^│·\n]*?(?= · (?:API|Claude) ))'
  # The hint is printed as Claude exits, so the terminal wraps it, and older text may show beyond its ends.
  session_id:
    - in: screen
      match: '^Resume this session with:.*\nclaude (?:.*\n){0,3}?.*?(?P<text>(?:[0-9a-f]\n?){8}(?:-\n?(?:[0-9a-f]\n?){4}){3}-(?:\n?[0-9a-f]){12})'
  turn_tokens:
    - {in: spinner, match: '\A.*[↑↓] (?P<text>[\d.,]+[km]?) tokens'}

hooks:
  edit_tools: [Edit, MultiEdit, Write, NotebookEdit]
  tool_names: {MultiEdit: Edit, NotebookEdit: Edit, WebFetch: Fetch}
  path_keys: [file_path, notebook_path]
  subject_keys: [command, url, pattern, query, description, skill]
  dialog_kinds: {AskUserQuestion: question, ExitPlanMode: plan, EnterPlanMode: plan}

driving:
  # A key that comes within half a second of a dialog goes to the input box instead.
  dialog_delay: 0.8
  echo: '^[❯>!] .*(?:\n+  (?!⎿).*)*'
  not_answer: '\A[\s\S]*^[●⏺]|^  ⎿|(?:^[^\w\s●⏺─] \S+ for \d.*\n)?(?:(?: {8}.*)?\n){0,60}^─{8}.*\Z'

launch:
  program: '(.*/)?claude(\.exe)?|(.*/)?@anthropic-ai/claude-code(@[^/]+|/cli\.js)?|.*/claude/versions/[^/]+'
  switches: [--allow-account-switch, --allow-dangerously-skip-permissions, --ax-screen-reader, --bg, --background,
    --bare, --brief, --chrome, --no-chrome, -c, --continue, --dangerously-skip-permissions, --desktop, --mcp-debug,
    --disable-slash-commands, --exclude-dynamic-system-prompt-sections, --fork-session, --forward-subagent-text, --ide,
    --include-hook-events, --include-partial-messages, --no-session-persistence, -p, --print, --restricted,
    --replay-user-messages, --safe-mode, --strict-mcp-config, --tmux, --verbose, -h, --help, -v, --version, --init,
    --init-only, --maintenance, --enable-auto-mode]
  lists: [--add-dir, --allowedTools, --allowed-tools, --betas, --disallowedTools, --disallowed-tools, --file,
    --mcp-config, --tools, --channels, --dangerously-load-development-channels]
  text_options: [--system-prompt, --append-system-prompt, -n, --name]
  # The last three start a session in the cloud, whose task is their value or the prompt.
  one_shot_options: [-p, --print, -h, --help, -v, --version, --bg, --background, --init-only, --desktop, --cloud,
    --remote, --environment]
  one_shot_subcommands: [accept-program, agents, attach, auth, auto-mode, config, daemon, doctor, gateway, import,
    install, kill, logs, mcp, migrate-installer, plugin, plugins, purge, rc, remote-control, respawn, rm, setup-token,
    stop, ultrareview, update, upgrade, bridge, project, remote, sandbox, self-hosted-runner, sync]
  conversation_options: [-c, --continue, -r, --resume, --session-id, --fork-session, --from-pr, --teleport, -w,
    --worktree, --tmux]
  new_id_options: [--session-id]
  read_arguments: [--allowedTools, 'Read(/{file})']
  config_variable: CLAUDE_CONFIG_DIR
  data_variables: [CLAUDE_CODE_PROJECT_DIR_NAME]
  nesting_variables: [CLAUDECODE, CLAUDE_CODE_CHILD_SESSION, CLAUDE_CODE_SESSION_ID, CLAUDE_CODE_ENTRYPOINT, CLAUDE_PID,
    CLAUDE_CODE_SESSION_ATTENDED, CLAUDE_CODE_CHILD_NOTES_DIR]
  resume:
    arguments: [--resume, '{id}']
    if_transcript_has: '"(?:type|role)": ?"(?:user|assistant)"'
  hooks:
    option: --settings
    # PreCompact is left out: Claude prints its command on the screen and in the answer to /compact.
    # An old version refuses to start if its settings name an event that it does not know.
    events_since:
      '0': [SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, Notification, Stop, SubagentStop, SessionEnd]
      2.0.76: [PostToolUseFailure, PermissionRequest, SubagentStart]
      2.1.197: [StopFailure]
    version: '(?:"name": *"@anthropic-ai/claude-code[^"]*",\s*"version": *"|(?:/claude/versions/|claude-code[-/@])(?=.*\Z))\K\d+\.\d+\.\d+'
    assumed_version: 2.0.76
  stored:
    folder: .claude
    each: 'projects/*/{id}.jsonl'
    cwd: [{field: relocatedCwd, last: true}, {field: cwd}]
    title: [{field: customTitle}, {field: aiTitle}]
    left_out: [{field: isSidechain}]
    open: {named_in: 'sessions/{pid}.json', id: '"sessionId": ?"(?P<text>[\w-]+)"'}
  sandbox:
    hosts: [api.anthropic.com, platform.claude.com, console.anthropic.com, claude.ai]
    url_variables: [ANTHROPIC_BASE_URL]
    variables: ['ANTHROPIC_*', 'CLAUDE_CODE_*', 'DISABLE_*', BASH_DEFAULT_TIMEOUT_MS, BASH_MAX_TIMEOUT_MS,
      MAX_THINKING_TOKENS, MAX_MCP_OUTPUT_TOKENS, API_TIMEOUT_MS]
    values: {DISABLE_AUTOUPDATER: '1', CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '1'}
    config_folder: .claude
    copied:
      - {path: .claude/settings.json, url_keys: [env.ANTHROPIC_BASE_URL]}
      # The rest of this file is history, and what it knows of each project.
      - path: .claude.json
        only: [oauthAccount, primaryApiKey, customApiKeyResponses, userID, theme, editorMode, 'has*',
          lastOnboardingVersion, lastReleaseNotesSeen, '*Dismissed', '*MigrationComplete', autoCompactEnabled]
      - {path: .claude/CLAUDE.md}
      - {path: .claude/keybindings.json}
      - {path: .claude/.credentials.json, login: true, only: [claudeAiOauth]}
    shown: [.claude/agents, .claude/commands, .claude/hooks, .claude/output-styles, .claude/rules, .claude/skills]
    project_settings: [.claude, .mcp.json]
    transcripts: [.claude/projects]
    option_settings: '{"sandbox": {"enabled": false}}'
  unattended:
    arguments: [--dangerously-skip-permissions]
    replaces: [--permission-mode]
    # It refuses the option to root without this.
    values: {IS_SANDBOX: '1'}
    settings:
      .claude/settings.json: '{"skipDangerousModePermissionPrompt": true, "enableAllProjectMcpServers": true}'
      # It remembers a key by its last 20 characters.
      .claude.json: >-
        {"hasCompletedOnboarding": true, "bypassPermissionsModeAccepted": true, "hasSeenAutoDefaultNudge": true,
        "customApiKeyResponses": {"approved": ["{ANTHROPIC_API_KEY:20}"]},
        "projects": {
        "{checkout}": {"hasTrustDialogAccepted": true, "hasClaudeMdExternalIncludesWarningShown": true},
        "{folder}": {"hasTrustDialogAccepted": true}}}
