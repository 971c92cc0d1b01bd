"""Types prompts into sessions, follows their turns and answers their dialogs."""
