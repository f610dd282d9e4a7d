"""What every layer may use: file systems, errors, notices and facts about the machine."""
