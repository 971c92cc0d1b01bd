prefix: C-a
history: 5000
status_file: ~/status.json
hosts: [{name: gpu, address: me@gpu.example.com, ccmux: ~/.local/bin/ccmux}]
notify: {terminal: bell, desktop: false}
on_event: [{command: [cat], on: [failed], timeout_seconds: 5}]
prices: {my-model: {input: 3, output: 15, cache_write: 3.75, cache_read: 0.3}}
mcp: {all_sessions: true, any_command: false, answer_confirmations: false}
