claude:
  # A key that comes within half a second of a dialog goes to the input box instead.
  dialog_delay: 0.8
  echo: '^[❯>!] .*(?:\n+  (?!⎿).*)*'
  not_answer: '\A[\s\S]*^[●⏺]|^  ⎿|(?:^[^\w\s●⏺─] \S+ for \d.*\n)?(?:(?: {8}.*)?\n){0,60}^─{8}.*\Z'
codex:
  echo: '^[›!] .*(?:\n  .*)*'
  not_answer: '\A[\s\S]*^•|^ *(?:└ Tip: |Worked for ).*|^─{8}.*'
aider:
  interrupt: [C-c]
  # It loses no key, and would keep a second Enter for its next question.
  repeat_enter: false
  echo: '(?:^(?:[a-z-]+(?: multi)?)?>(?: .*)?\n)+'
  not_answer: '^Tokens: [\d.]+k? sent, .*|^─{8,}(?:\n.+)*\Z'
gemini:
  echo: '^▄{8,}\n > .*\n(?:(?: .*)?\n)*▀{8,}|^> .*(?:\n  .*)*'
  not_answer: '\A[\s\S]*^✦|(?:^(?: Press Ctrl| {20}|.*\? for shortcuts).*\n)*(?:^─{8,}\n(?:.*\n){0,3})?^[▄─╭]─*▄*╮?\Z'
opencode:
  interrupt: [Escape, Escape]
  # A tool's output has the same bar as a prompt.
  echo: '(?<=\n\n|\A\n)  ┃\n  ┃  (?![$#←→%⚙] ).*\n(?:  ┃.*\n)*'
  not_answer: '\A[\s\S]*^  ┃.*\n(?=\n {5}[^▣])|^  ┃.*|^     ▣ .*'
