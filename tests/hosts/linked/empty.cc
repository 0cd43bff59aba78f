// For a program or library that is linked from objects alone.
