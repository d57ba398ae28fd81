"""Reading run folders, score files and the arms' names."""
