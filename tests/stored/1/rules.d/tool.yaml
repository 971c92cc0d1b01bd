name: custom-ai-tool
process_names: [my-ai-cli, custom-assistant]
match_regex: "^my-tool>"
active_regex: "\\[working\\]|⏳"
idle_regex: "my-tool> $"
error_regex: "ERROR:|FAILED:"
confidence: 0.7
ttl_seconds: 2
