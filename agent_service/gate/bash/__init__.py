"""Reading bash: its tokens, its syntax tree, its expansions and its flow."""
