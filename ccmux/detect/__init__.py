"""Works out what an agent is doing. Nothing here reads a file or a clock."""
