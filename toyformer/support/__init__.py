"""What any program needs: the terminal, files, devices, processes, limits and random numbers."""
